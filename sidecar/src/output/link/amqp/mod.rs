//! Publishes batches to RabbitMQ. Only a confirm for a batch that some queue took is delivery.
//!
//! While an unreplicated queue's node is down, short-lived batches take a detour through the durable queues.

mod round;

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::BoxStream,
};
use lapin::{BasicProperties, Channel, Confirmation, Event, PublisherConfirm, options::BasicPublishOptions};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::round::{Post, Round};
use super::{Cause, Failure, Link, Outcome};
use crate::{
    format::Lines,
    net::amqp::{Cluster, Session, explain, topology},
    queue::Class,
    settings::Publishing,
    wire::broker,
};

/// Bytes without a confirm beyond which no more are taken.
const WINDOW: usize = 4 << 20;

/// A steady trickle is gathered into rounds about this far apart, since the broker's cost is mostly for each batch.
const SPACING: Duration = Duration::from_millis(50);

/// How long the unreplicated queues get to answer, and how often they are asked during a detour.
const DETOUR_CHECK: Duration = Duration::from_secs(2);

const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

/// What outlives a connection.
pub struct Client {
    cluster: Cluster,
    /// Each with the partitions that are declared for the connection being opened.
    groups: Vec<(String, AtomicU16)>,
    partitions: u16,
    /// Milliseconds.
    time_to_live: String,
    /// For each class, the partition to try a new connection on: the last that failed, or else the last declared.
    doubtful: [AtomicU16; 2],
}

impl Client {
    pub fn new(settings: &Publishing) -> Result<Self> {
        let partitions = settings.broker.partitions.unwrap_or(1);
        Ok(Self {
            cluster: Cluster::new(&settings.broker)?,
            groups: settings.groups.iter().map(|group| (group.clone(), 0.into())).collect(),
            partitions,
            time_to_live: settings.time_to_live.as_millis().min(u32::MAX.into()).to_string(),
            doubtful: Class::ALL.map(|_| (partitions - 1).into()),
        })
    }

    /// Sends `post` to the queues of the class `route`.
    async fn publish(
        &self,
        channel: &Channel,
        post: &Post,
        route: Class,
        time_to_live: Option<&str>,
    ) -> lapin::Result<PublisherConfirm> {
        let mut properties = BasicProperties::default()
            .with_content_type(broker::CONTENT_TYPE.into())
            .with_delivery_mode(if route == Class::Durable { PERSISTENT } else { TRANSIENT });
        if let Some(time) = time_to_live {
            properties = properties.with_expiration(time.into());
        }
        let exchange = self.cluster.settings.exchange.as_str().into();
        let key = broker::routing_key(route, post.partition, self.partitions).into();
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        channel.basic_publish(exchange, key, options, &post.body, properties).await
    }

    /// Tries a class's queues with an empty batch. Retrying with messages would repeat them in the queues that work.
    async fn try_queues(&self, channel: &Channel, class: Class) -> Result<()> {
        let post = Post::new(class, self.doubtful[class].load(Relaxed), &[]);
        let confirm = self.publish(channel, &post, class, Some("0")).await.map_err(explain)?;
        self.judge(&confirm.await.map_err(explain)?)
    }

    async fn short_lived_queues_work(&self, channel: &Channel) -> bool {
        matches!(timeout(DETOUR_CHECK, self.try_queues(channel, Class::ShortLived)).await, Ok(Ok(())))
    }

    fn judge(&self, confirmation: &Confirmation) -> Result<()> {
        let exchange = &self.cluster.settings.exchange;
        match confirmation {
            Confirmation::Ack(None) => Ok(()),
            Confirmation::Ack(Some(_)) => Err(anyhow!(
                "no queue takes what is sent to the exchange {exchange}; start a worker, or add group=NAME here"
            )),
            _ => Err(anyhow!(
                "a queue of the exchange {exchange} refuses messages; it is full, or its node is down"
            )),
        }
    }
}

/// A post that the broker has been sent.
struct Flight {
    confirm: PublisherConfirm,
    route: Class,
    partition: u16,
    lines: usize,
    size: usize,
}

pub struct Publisher {
    client: Arc<Client>,
    channel: Channel,
    events: BoxStream<'static, Event>,
    session: Session,
    round: Round,
    due: Instant,
    /// Posts move from the round through these three, in order.
    waiting: VecDeque<Post>,
    sending: Option<BoxFuture<'static, lapin::Result<Flight>>>,
    flights: VecDeque<Flight>,
    /// The bytes in those three.
    unconfirmed: usize,
    /// Resolves when the unreplicated queues work again.
    detour: Option<BoxFuture<'static, ()>>,
}

impl Publisher {
    pub async fn open(client: Arc<Client>) -> Result<Self> {
        let (session, settings) = (client.cluster.connect("collector").await?, &client.cluster.settings);
        let mut events = session.connection.events_listener().boxed();
        for (group, done) in &client.groups {
            topology::declare_group(&session.connection, settings, group, done).await?;
        }
        client.groups.iter().for_each(|(_, done)| done.store(0, Relaxed));
        let channel = topology::open_channel(&session.connection, settings).await?;
        channel.confirm_select(Default::default()).await.map_err(explain)?;
        let tried = async {
            client.try_queues(&channel, Class::Durable).await?;
            anyhow::Ok(client.short_lived_queues_work(&channel).await)
        };
        let is_direct = tokio::select! {
            tried = tried => tried?,
            why = blocked(&mut events) => return Err(anyhow!(why)),
        };
        Ok(Self {
            detour: (!is_direct).then(|| detour(Arc::clone(&client), channel.clone()).boxed()),
            round: Round::new(client.partitions),
            due: Instant::now(),
            waiting: VecDeque::new(),
            sending: None,
            flights: VecDeque::new(),
            unconfirmed: 0,
            client,
            channel,
            events,
            session,
        })
    }

    fn end_round(&mut self) {
        let posts = self.round.take();
        self.unconfirmed += posts.iter().map(|post| post.body.len()).sum::<usize>();
        self.waiting.extend(posts);
        // Collectors that kept in step would each always be dealt the same worker.
        self.due = Instant::now() + SPACING.mul_f32(0.5 + fastrand::f32());
    }

    fn send(&self, post: Post) -> BoxFuture<'static, lapin::Result<Flight>> {
        let (client, channel) = (Arc::clone(&self.client), self.channel.clone());
        let route = if self.detour.is_some() { Class::Durable } else { post.class };
        Box::pin(async move {
            let time_to_live = (post.class == Class::ShortLived).then_some(client.time_to_live.as_str());
            let confirm = client.publish(&channel, &post, route, time_to_live).await?;
            Ok(Flight { confirm, route, partition: post.partition, lines: post.lines, size: post.body.len() })
        })
    }

    fn land(&mut self, confirmation: &Confirmation) -> Result<Outcome, Failure> {
        let Some(flight) = self.flights.pop_front() else { return Ok(Outcome::Accepted(0)) };
        self.unconfirmed -= flight.size;
        self.client.judge(confirmation).map(|()| Outcome::Accepted(flight.lines)).map_err(|error| {
            self.client.doubtful[flight.route].store(flight.partition, Relaxed);
            // The next connection takes the detour, so nothing is down.
            if flight.route == Class::ShortLived { Cause::Closed } else { Cause::DOWN }.because(error)
        })
    }
}

async fn blocked(events: &mut BoxStream<'static, Event>) -> String {
    while let Some(event) = events.next().await {
        if let Event::ConnectionBlocked(reason) = event {
            return blocked_because(&reason);
        }
    }
    std::future::pending().await
}

fn blocked_because(reason: &str) -> String {
    format!("the broker blocks publishers: {reason}")
}

async fn detour(client: Arc<Client>, channel: Channel) {
    let exchange = &client.cluster.settings.exchange;
    log::warn!(
        "an unreplicated queue of {exchange} is unavailable; short-lived messages use the replicated ones"
    );
    loop {
        sleep(DETOUR_CHECK).await;
        if client.short_lived_queues_work(&channel).await {
            return log::info!("short-lived messages use the unreplicated queues of {exchange} again");
        }
    }
}

impl Link for Publisher {
    fn has_room(&self) -> bool {
        self.unconfirmed < WINDOW
    }

    fn submit(&mut self, lines: &Lines) {
        self.round.add(lines);
        if self.round.is_full() || self.due <= Instant::now() {
            self.end_round();
        }
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        let broke = |error| Cause::Broke.because(explain(error));
        Box::pin(async move {
            loop {
                if self.sending.is_none() {
                    self.sending = self.waiting.pop_front().map(|post| self.send(post));
                }
                let oldest = self.flights.front_mut().map(|flight| &mut flight.confirm);
                tokio::select! {
                    biased;
                    Some(confirmation) = OptionFuture::from(oldest) => return self.land(&confirmation.map_err(broke)?),
                    Some(flight) = OptionFuture::from(self.sending.as_mut()) => {
                        self.sending = None;
                        self.flights.push_back(flight.map_err(broke)?);
                    }
                    event = self.events.next() => match event {
                        Some(Event::Error(error)) => return Err(broke(error)),
                        Some(Event::ConnectionBlocked(reason)) => log::warn!("{}", blocked_because(&reason)),
                        Some(_) => {}
                        None => return Err(Cause::Broke.because(anyhow!("the broker closed the connection"))),
                    },
                    Some(()) = OptionFuture::from(self.detour.as_mut()) => self.detour = None,
                    () = sleep_until(self.due), if !self.round.is_empty() => self.end_round(),
                }
            }
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.session.close().map(Ok))
    }

    /// Every node blocks alike, and a new connection would repeat what this one has sent.
    fn can_time_out(&self) -> bool {
        !self.session.connection.status().blocked()
    }
}
