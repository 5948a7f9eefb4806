//! A worker's side of RabbitMQ. A batch is acknowledged only when its durable messages are synced to disk.

mod backlog;
mod feed;
mod unpack;

use std::time::Duration;

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use lapin::{Acker, Connection, message::Delivery};
use nozzle_sdk::AlertKind;
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep, timeout},
};

use self::{backlog::Backlog, feed::Feed};
use super::Context;
use crate::{
    batch::Batch,
    net::amqp::{
        Cluster, REPLY_SUCCESS, Session, explain,
        topology::{self, Queue},
    },
    queue::{Class, Receipt},
    settings::Subscription,
    wire::broker,
};

/// The batches of each class that a worker holds unacknowledged, spread over its partitions. They bound its memory.
const PREFETCH: usize = 64;
const LEAST_PREFETCH: usize = 2;

/// For the last acknowledgements, and again for the goodbye.
const LINGER: Duration = Duration::from_secs(1);

/// The broker's backlog is counted this often, and less often when there are many queues to ask.
const COUNT_EVERY: Duration = Duration::from_secs(1);
const COUNT_EVERY_QUEUE: Duration = Duration::from_millis(20);
const COUNT_PATIENCE: Duration = Duration::from_secs(5);

/// A connection that has worked for this long ends an outage.
const PROVEN_AFTER: Duration = Duration::from_secs(1);

pub struct Worker {
    cluster: Cluster,
    settings: Subscription,
    context: Context,
}

type Deliveries<'a> = SelectAll<BoxStream<'a, Result<Delivery>>>;

/// Jitter can double a delay.
fn backoff() -> ExponentialBackoff {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    delays.with_max_delay(Duration::from_millis(750)).with_jitter().without_max_times().build()
}

impl Worker {
    pub fn new(settings: &Subscription, context: Context) -> Result<Self> {
        Ok(Self { cluster: Cluster::new(&settings.broker)?, settings: settings.clone(), context })
    }

    pub async fn run(self) -> Result<()> {
        let (Context { name, alerts, stop, intake, .. }, mut delays) = (&self.context, backoff());
        while let Some(session) = stop.run_until_cancelled(self.connect()).await {
            let began = Instant::now();
            let ended = match session {
                Ok(session) => self.serve(session).await,
                Err(error) => Err(error),
            };
            if began.elapsed() > PROVEN_AFTER {
                delays = backoff();
            }
            if let Err(error) = ended {
                intake.meter().set_connected(false);
                log::debug!("{name}: {error:#}");
                let text = || format!("is disconnected: {error:#}. Its messages wait with the broker");
                alerts.begin(AlertKind::Disconnected, name, text);
                stop.run_until_cancelled(sleep(delays.next().unwrap_or_default())).await;
            }
        }
        Ok(())
    }

    async fn connect(&self) -> Result<Session> {
        let Subscription { broker, group, .. } = &self.settings;
        let session = self.cluster.connect(&format!("worker of {group}")).await?;
        topology::declare_group(&session.connection, broker, group, &0.into()).await?;
        Ok(session)
    }

    /// This worker's queues.
    fn feeds(&self) -> Vec<Feed<'_>> {
        let Subscription { broker: settings, group, worker, .. } = &self.settings;
        let partitions = broker::run(worker.index, worker.of, settings.partitions.unwrap_or(1));
        let prefetch = (PREFETCH / partitions.len()).max(LEAST_PREFETCH) as u16;
        let queues = partitions
            .flat_map(|partition| Class::ALL.map(|class| Queue { settings, group, class, partition }));
        queues.map(|queue| Feed::new(queue, prefetch)).collect()
    }

    /// Ends without an error only at a stop.
    async fn serve(&self, session: Session) -> Result<()> {
        let (Context { name, intake, stop, .. }, feeds) = (&self.context, self.feeds());
        let subscribing = async {
            let channel = session.connection.create_channel().await.map_err(explain)?;
            let mut deliveries = Deliveries::new();
            for feed in &feeds {
                deliveries.push(match feed.queue.class {
                    Class::Durable => feed.required(&channel).await?,
                    Class::ShortLived => feed.optional(&session.connection),
                });
            }
            anyhow::Ok((channel, deliveries))
        };
        let Some((channel, mut deliveries)) = stop.run_until_cancelled(subscribing).await.transpose()? else {
            return Ok(());
        };
        intake.meter().set_connected(true);
        log::info!("{name} is connected");

        let backlog = Mutex::default();
        // The prefetch bounds this channel and the one before it.
        let (queued, unsynced) = mpsc::unbounded_channel();
        let acknowledging = self.acknowledge(unsynced);
        tokio::pin!(acknowledging);
        let ended = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            failed = self.watch(&session.connection, &feeds, &backlog) => failed,
            failed = self.receive(&mut deliveries, &backlog, queued) => failed,
            () = &mut acknowledging => unreachable!("it lasts as long as the receiving"),
        };
        let _ = timeout(LINGER, acknowledging).await;
        if stop.is_cancelled() && self.settings.broker.partitions.is_some() {
            // Whoever gets these partitions next must not overtake what is still in this queue.
            let _ = timeout(self.settings.hand_over, intake.delivered()).await;
        }
        let goodbye = async {
            let _ = channel.close(REPLY_SUCCESS, "".into()).await;
            session.close().await;
        };
        let _ = timeout(LINGER, goodbye).await;
        ended
    }

    /// If cancelled, it leaves nothing in the queue without an acknowledgement waiting.
    async fn receive(
        &self,
        deliveries: &mut Deliveries<'_>,
        backlog: &Mutex<Backlog>,
        queued: mpsc::UnboundedSender<(Receipt, Acker)>,
    ) -> Result<()> {
        let (arrived, mut held) = mpsc::unbounded_channel();
        // This goes on while the queue is full, to count what is held and to notice a lost connection.
        let taking = async {
            while let Some(delivery) = deliveries.next().await.transpose()? {
                backlog.lock().await.arrived(&delivery.data);
                let _ = arrived.send(delivery);
            }
            bail!("the broker closed the connection")
        };
        let queueing = async {
            let mut batch = Batch::default();
            while let Some(Delivery { data, acker, .. }) = held.recv().await {
                let _ = queued.send((unpack::queue(&data, &mut batch, &self.context).await?, acker));
                backlog.lock().await.queued();
                // Destinations share this thread.
                tokio::task::yield_now().await;
            }
            Ok(())
        };
        tokio::select! {
            failed = taking => failed,
            failed = queueing => failed,
        }
    }

    async fn acknowledge(&self, mut unsynced: mpsc::UnboundedReceiver<(Receipt, Acker)>) {
        while let Some((receipt, acker)) = unsynced.recv().await {
            self.context.intake.synced(receipt).await;
            // It fails only with its channel, whose feed then ends too, and the broker sends the batch again.
            let _ = acker.ack(Default::default()).await;
        }
    }

    /// Counts the broker's backlog until the connection fails.
    async fn watch(
        &self,
        connection: &Connection,
        feeds: &[Feed<'_>],
        backlog: &Mutex<Backlog>,
    ) -> Result<()> {
        let Context { name, alerts, intake, .. } = &self.context;
        let mut channel = connection.create_channel().await.map_err(explain)?;
        sleep(PROVEN_AFTER).await;
        alerts.end(AlertKind::Disconnected, name, "is connected again");
        loop {
            let mut batches = [0; 2];
            for Feed { queue, .. } in feeds.iter().filter(|feed| feed.is_open()) {
                match timeout(COUNT_PATIENCE, queue.count(&channel)).await {
                    Ok(Ok(count)) => batches[queue.class] += u64::from(count),
                    _ => channel = connection.create_channel().await.map_err(explain)?,
                }
            }
            intake.meter().set_backlog(backlog.lock().await.messages(batches));
            sleep(COUNT_EVERY.max(COUNT_EVERY_QUEUE * feeds.len() as u32)).await;
        }
    }
}
