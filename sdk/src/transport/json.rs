//! Rewrites the gateway's JSON as V2 protobuf, so that the rest of the SDK knows one form of V2.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::envelope::wire::Put;

#[derive(Default)]
pub(super) struct Transcoder {
    envelope: Vec<u8>,
    /// For the messages inside it, whose length comes before them.
    payload: Vec<u8>,
    inner: Vec<u8>,
}

impl Transcoder {
    /// Calls `deliver` with each envelope of a batch, or with `None` for one that cannot be read.
    pub fn batch(&mut self, json: &[u8], mut deliver: impl FnMut(Option<&[u8]>)) {
        let json = crate::Text::from(json).to_string_lossy();
        let mut done = 0;
        let each = Batch(self, |envelope: &[u8]| {
            done += 1;
            deliver(Some(envelope));
        });
        if serde_json::Deserializer::from_str(&json).deserialize_map(each).is_ok() {
            return;
        }
        // Slower, but one odd envelope does not take the rest of its batch along.
        #[derive(Deserialize)]
        struct Split<'a> {
            #[serde(borrow)]
            batch: Vec<&'a RawValue>,
        }
        let Ok(Split { batch }) = serde_json::from_str(&json) else { return deliver(None) };
        for envelope in batch.into_iter().skip(done) {
            deliver((&mut *self).deserialize(envelope).ok().map(|()| &self.envelope[..]));
        }
    }
}

struct Batch<'t, F>(&'t mut Transcoder, F);

impl<'de, F: FnMut(&[u8])> Visitor<'de> for Batch<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a batch")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Str(key)) = map.next_key()? {
            match &*key {
                "batch" => map.next_value_seed(Batch(self.0, &mut self.1 as &mut dyn FnMut(&[u8])))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut envelopes: A) -> Result<(), A::Error> {
        while envelopes.next_element_seed(&mut *self.0)?.is_some() {
            self.1(&self.0.envelope);
        }
        Ok(())
    }
}

impl<'de, F: FnMut(&[u8])> DeserializeSeed<'de> for Batch<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Transcoder {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &mut Transcoder {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an envelope")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Transcoder { envelope, payload, inner } = self;
        envelope.clear();
        while let Some(Str(key)) = map.next_key()? {
            payload.clear();
            inner.clear();
            match &*key {
                "timestamp" => envelope.put_varint(1, map.next_value::<Integer>()?.0),
                "source_id" | "sourceId" => envelope.put_bytes(2, map.next_value::<Str<'_>>()?.bytes()),
                "instance_id" | "instanceId" => envelope.put_bytes(8, map.next_value::<Str<'_>>()?.bytes()),
                "tags" => map.next_value_seed(entries(|key, value: Str<'_>| {
                    envelope.put_pair(9, key, value.bytes())
                }))?,
                "deprecated_tags" | "deprecatedTags" => {
                    map.next_value_seed(entries(|key, value: TagValue<'_>| {
                        inner.clear();
                        value.text.inspect(|text| inner.put_bytes(1, text.bytes()));
                        value.integer.inspect(|number| inner.put_varint(2, number.0));
                        value.decimal.inspect(|number| inner.put_double(3, number.0));
                        envelope.put_pair(3, key, inner);
                    }))?
                }
                "log" => {
                    let log: Log<'_> = map.next_value()?;
                    BASE64_STANDARD.decode_vec(log.payload.bytes(), inner).map_err(de::Error::custom)?;
                    payload.put_bytes(1, inner);
                    payload.put_varint(2, log.stream.0);
                    envelope.put_bytes(4, payload);
                }
                "counter" | "timer" => {
                    let named: NamedNumbers<'_> = map.next_value()?;
                    payload.put_bytes(1, named.name.bytes());
                    payload.put_varint(2, named.delta.0);
                    payload.put_varint(3, named.total.0);
                    envelope.put_bytes(if key == "counter" { 5 } else { 7 }, payload);
                }
                "gauge" => {
                    let mut metric = |name: &[u8], metric: Metric<'_>| {
                        inner.clear();
                        inner.put_bytes(1, metric.unit.bytes());
                        inner.put_double(2, metric.value.0);
                        payload.put_pair(1, name, inner);
                    };
                    map.next_value_seed(GaugeMetrics(&mut metric))?;
                    envelope.put_bytes(6, payload);
                }
                "event" => {
                    let event: Event<'_> = map.next_value()?;
                    envelope.put_pair(10, event.title.bytes(), event.body.bytes());
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Log<'a> {
    #[serde(borrow)]
    payload: Str<'a>,
    #[serde(rename = "type")]
    stream: Integer,
}

/// A counter or a timer, which have the same shape on the wire.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedNumbers<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    #[serde(alias = "start")]
    delta: Integer,
    #[serde(alias = "stop")]
    total: Integer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metric<'a> {
    #[serde(borrow)]
    unit: Str<'a>,
    value: Double,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    title: Str<'a>,
    #[serde(borrow)]
    body: Str<'a>,
}

#[derive(Deserialize)]
struct TagValue<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    integer: Option<Integer>,
    decimal: Option<Double>,
}

/// A string, copied only if it has escapes.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Str<'_> {
    fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A number or a string, which protobuf's JSON allows for every number.
fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'de str, D::Error> {
    Ok(<&RawValue>::deserialize(deserializer)?.get().trim_matches('"'))
}

/// The bits of a signed or unsigned 64-bit integer, or of a log's type.
#[derive(Default)]
struct Integer(u64);

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match scalar(deserializer)? {
            "OUT" | "null" => Ok(0),
            "ERR" => Ok(1),
            negative if negative.starts_with('-') => negative.parse().map(i64::cast_unsigned),
            number => number.parse(),
        }
        .map(Self)
        .map_err(de::Error::custom)
    }
}

#[derive(Default)]
struct Double(f64);

impl<'de> Deserialize<'de> for Double {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Rust reads `NaN`, `Infinity` and `-Infinity` too.
        scalar(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

/// Calls a function with each entry of an object, without collecting them.
struct Entries<F, V>(F, PhantomData<V>);

fn entries<F: FnMut(&[u8], V), V>(each: F) -> Entries<F, V> {
    Entries(each, PhantomData)
}

impl<'de, F: FnMut(&[u8], V), V: Deserialize<'de>> DeserializeSeed<'de> for Entries<F, V> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, F: FnMut(&[u8], V), V: Deserialize<'de>> Visitor<'de> for Entries<F, V> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<Str<'_>, V>()? {
            self.0(key.bytes(), value);
        }
        Ok(())
    }
}

/// Calls a function with each of a gauge's `metrics`.
struct GaugeMetrics<F>(F);

impl<'de, F: FnMut(&[u8], Metric<'de>)> DeserializeSeed<'de> for GaugeMetrics<F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, F: FnMut(&[u8], Metric<'de>)> Visitor<'de> for GaugeMetrics<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a gauge")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Str(key)) = map.next_key()? {
            match &*key {
                "metrics" => map.next_value_seed(entries(&mut self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
