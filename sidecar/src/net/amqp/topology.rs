//! One topic exchange, and for each group a queue for each class and partition.

use std::{
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result};
use lapin::{
    Channel, Connection, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use tokio::time::timeout;

use super::explain;
use crate::{queue::Class, settings::Broker, wire::broker};

/// Milliseconds. Each short-lived batch brings its own time to live; this bounds them all.
const LONGEST_TIME_TO_LIVE: i32 = 3_600_000;

/// Asked for an unreplicated queue whose node is down, RabbitMQ takes a minute to say so.
const UNREPLICATED_PATIENCE: Duration = Duration::from_secs(1);

/// Declares the exchange, on a new channel.
pub async fn open_channel(connection: &Connection, settings: &Broker) -> Result<Channel> {
    let channel = connection.create_channel().await.map_err(explain)?;
    let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
    let name = settings.exchange.as_str().into();
    let declared = channel.exchange_declare(name, ExchangeKind::Topic, options, FieldTable::default()).await;
    declared
        .map_err(explain)
        .with_context(|| format!("cannot declare the exchange {}", settings.exchange))?;
    Ok(channel)
}

/// Declares all of a group's queues, so that the partitions of an absent worker wait for it. The last durable
/// partition comes last: once that takes a message, the group is whole.
///
/// `done` counts the durable partitions. With many, an attempt runs out of time, and the next goes on from there.
pub async fn declare_group(
    connection: &Connection,
    settings: &Broker,
    group: &str,
    done: &AtomicU16,
) -> Result<()> {
    let (channel, unreplicated) =
        (open_channel(connection, settings).await?, (settings.clone(), group.to_owned()));
    // Collectors can do without these, so they are left to come in their own time, or to end with the connection.
    let declaring = tokio::spawn(async move {
        declare_class(&channel, &unreplicated.0, &unreplicated.1, Class::ShortLived, &0.into()).await
    });
    let _ = timeout(UNREPLICATED_PATIENCE, declaring).await;
    let channel = connection.create_channel().await.map_err(explain)?;
    declare_class(&channel, settings, group, Class::Durable, done).await
}

async fn declare_class(
    channel: &Channel,
    settings: &Broker,
    group: &str,
    class: Class,
    done: &AtomicU16,
) -> Result<()> {
    for partition in done.load(Relaxed)..settings.partitions.unwrap_or(1) {
        Queue { settings, group, class, partition }.declare(channel).await?;
        done.store(partition + 1, Relaxed);
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Queue<'a> {
    pub settings: &'a Broker,
    pub group: &'a str,
    pub class: Class,
    pub partition: u16,
}

impl Queue<'_> {
    pub fn name(&self) -> String {
        let part = self.settings.partitions.map(|of| format!(".{}-of-{of}", self.partition + 1));
        let (exchange, class) = (&self.settings.exchange, broker::class_name(self.class));
        format!("{exchange}.{}.{class}{}", self.group, part.unwrap_or_default())
    }

    /// Declares and binds it. A failure closes the channel.
    pub async fn declare(&self, channel: &Channel) -> Result<()> {
        let (kind, limit, value) = match self.class {
            // By default, RabbitMQ 4 discards a message that workers have taken 20 times and not acknowledged.
            Class::Durable => ("quorum", "x-delivery-limit", i32::MAX),
            Class::ShortLived => ("classic", "x-message-ttl", LONGEST_TIME_TO_LIVE),
        };
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        arguments.insert(limit.into(), AMQPValue::LongInt(value));
        if self.settings.partitions.is_some() {
            arguments.insert("x-single-active-consumer".into(), AMQPValue::Boolean(true));
        }
        let (name, options) = (self.name(), QueueDeclareOptions { durable: true, ..Default::default() });
        let failed = |error| explain(error).context(format!("cannot declare the queue {name}"));
        channel.queue_declare(name.as_str().into(), options, arguments).await.map_err(failed)?;
        for key in broker::binding_keys(self.class, self.partition, self.settings.partitions.unwrap_or(1)) {
            let (queue, exchange) = (name.as_str().into(), self.settings.exchange.as_str().into());
            let bound =
                channel.queue_bind(queue, exchange, key.into(), Default::default(), FieldTable::default());
            bound.await.map_err(failed)?;
        }
        Ok(())
    }

    /// The batches in it that no worker holds. A failure closes the channel.
    pub async fn count(&self, channel: &Channel) -> lapin::Result<u32> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(channel.queue_declare(self.name().into(), options, FieldTable::default()).await?.message_count())
    }
}
