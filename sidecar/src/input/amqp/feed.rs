//! The batches of one queue.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use lapin::{Channel, Connection, Consumer, message::Delivery};
use tokio::time::{sleep, timeout};

use crate::net::amqp::{explain, topology::Queue};

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// RabbitMQ takes a minute to say that a queue has no leader.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Feed<'a> {
    pub queue: Queue<'a>,
    prefetch: u16,
    is_open: AtomicBool,
}

impl<'a> Feed<'a> {
    pub fn new(queue: Queue<'a>, prefetch: u16) -> Self {
        Self { queue, prefetch, is_open: false.into() }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// For a replicated queue, whose end is the end of the connection.
    pub async fn required(&self, channel: &Channel) -> Result<BoxStream<'_, Result<Delivery>>> {
        let batches = self.consume(channel).await?.map(|delivery| delivery.map_err(explain));
        let end = anyhow!("the queue {} was deleted", self.queue.name());
        Ok(batches.chain(stream::iter([Err(end)])).boxed())
    }

    /// For an unreplicated queue, which comes and goes with its node. On a channel of its own it holds up no other.
    pub fn optional<'s>(&'s self, connection: &'s Connection) -> BoxStream<'s, Result<Delivery>> {
        let next = move |mut open: Option<(Channel, Consumer)>| async move {
            loop {
                if let Some((_, consumer)) = &mut open {
                    if let Some(Ok(delivery)) = consumer.next().await {
                        return Some((Ok(delivery), open));
                    }
                    self.is_open.store(false, Relaxed);
                }
                open = self.open(connection).await.inspect_err(|error| log::debug!("{error:#}")).ok();
                if open.is_none() {
                    sleep(RETRY_AFTER).await;
                }
            }
        };
        stream::unfold(None, next).boxed()
    }

    async fn open(&self, connection: &Connection) -> Result<(Channel, Consumer)> {
        let channel = connection.create_channel().await.map_err(explain)?;
        self.queue.declare(&channel).await?;
        let consumer = self.consume(&channel).await?;
        Ok((channel, consumer))
    }

    async fn consume(&self, channel: &Channel) -> Result<Consumer> {
        channel.basic_qos(self.prefetch, Default::default()).await.map_err(explain)?;
        let consumer = channel.basic_consume(
            self.queue.name().into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        let silent =
            |_| anyhow!("the queue {} does not answer; check that it has a leader", self.queue.name());
        let consumer = timeout(PATIENCE, consumer).await.map_err(silent)?.map_err(explain)?;
        self.is_open.store(true, Relaxed);
        Ok(consumer)
    }
}
