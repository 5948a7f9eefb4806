//! Firehose traffic: a capture, or a made-up mix of about the same shares and sizes as a foundation's.

use std::path::Path;

use anyhow::{Context, Result};
use nozzle_sdk::{
    Encoding, Envelope,
    testing::{Sample, read_capture},
};

pub fn load(capture: Option<&Path>) -> Result<Vec<Envelope<'static>>> {
    let Some(path) = capture else { return Ok(samples().map(|sample| sample.v1()).collect()) };
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(read_capture(Encoding::V1, &bytes)?)
}

pub fn samples() -> impl Iterator<Item = Sample> {
    (0..5000).map(sample)
}

fn guid(number: u64) -> String {
    format!("{:08x}-5d1e-4b7a-9c3f-{number:012x}", number.wrapping_mul(0x9E37_79B9) as u32)
}

fn sample(number: u64) -> Sample {
    let (app, value) = (number % 40, number as f64 * 1.37);
    let of_app = |sample: Sample| {
        let tags = [
            ("app_id", guid(app)),
            ("app_name", format!("shop-{app}")),
            ("space_id", guid(100 + app % 8)),
            ("space_name", "production".into()),
            ("organization_id", guid(200)),
            ("organization_name", "retail".into()),
            ("process_id", guid(300 + app)),
            ("process_instance_id", guid(400 + app)),
            ("process_type", "web".into()),
        ];
        tags.iter().fold(sample.instance("0"), |sample, (key, value)| sample.tag(key, value))
    };
    let sample = match number * 37 % 100 {
        0..54 => {
            let text =
                format!(r#"order={number} state="paid" total=12.50 "#).repeat(2 + number as usize % 11);
            of_app(Sample::log(&guid(app), text)).tag("source_type", "APP/PROC/WEB")
        }
        54..75 => Sample::gauge("rep", &[("CapacityRemainingMemory", value, "MiB")]),
        75..85 => Sample::counter("gorouter", "total_requests", 3, number),
        85..95 => of_app(Sample::timer(&guid(app), "http", 1 << 60, (1 << 60) + 4_000_000))
            .tag("request_id", guid(number))
            .tag("method", "GET")
            .tag("uri", format!("https://shop.example.com/orders/{number}"))
            .tag("status_code", "200"),
        _ => {
            let metrics = ["cpu", "memory", "disk", "memory_quota", "disk_quota"];
            of_app(Sample::gauge(&guid(app), &metrics.map(|name| (name, value, "bytes"))))
        }
    };
    let sample = sample.tag("origin", "rep").tag("deployment", "cf").tag("job", "diego-cell");
    sample.tag("index", guid(500)).tag("ip", "10.0.16.7")
}
