//! A client for the Cloud Foundry Firehose.
