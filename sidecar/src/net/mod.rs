//! What sources and destinations share about sockets.

pub mod tls;
