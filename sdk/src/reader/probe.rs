//! Walks the steps of connecting, to show which one fails.

use std::rc::Rc;

use tokio::sync::oneshot;

use crate::Error;
use crate::auth::{Credentials, Tokens, discover};
use crate::error::printable;
use crate::net::shown;
use crate::settings::{Address, Plan};
use crate::transport::{self, accepted_scopes};

/// One step of [`Builder::probe`](crate::Builder::probe).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbeStep {
    /// `settings`, `discovery`, `token`, `scope` or `connect`. A step that does not apply is left out.
    pub name: &'static str,
    /// What was found, for people, or what is wrong.
    pub outcome: Result<String, Error>,
}

pub(crate) async fn probe(plan: Result<Plan, Error>) -> Vec<ProbeStep> {
    let failed = |name, error| vec![ProbeStep { name, outcome: Err(error) }];
    let plan = match plan {
        Ok(plan) => plan,
        Err(error) => return failed("settings", error),
    };
    let (done, steps) = oneshot::channel();
    // A thread that cannot start drops `done`, which is reported below.
    let _ = super::spawn(move || async move {
        let mut steps = Vec::new();
        if let Err((name, error)) = walk(plan, &mut steps).await {
            steps.extend(failed(name, error));
        }
        let _ = done.send(steps);
    });
    steps.await.unwrap_or_else(|_| failed("connect", super::thread_failed()))
}

async fn walk(mut plan: Plan, steps: &mut Vec<ProbeStep>) -> Result<(), (&'static str, Error)> {
    let mut passed = |name, found: String| steps.push(ProbeStep { name, outcome: Ok(found) });
    plan.leave_subscription();
    let plan = Rc::new(plan);

    let links = discover(&plan).await.map_err(|error| ("discovery", error))?;
    if matches!(plan.address, Address::Api(_)) {
        passed("discovery", format!("the stream is at {}", shown(&links.stream)));
    }
    let issuer =
        links.uaa.as_ref().filter(|_| matches!(plan.credentials, Credentials::Uaa { .. })).map(shown);
    let tokens = Tokens::new(plan.clone(), links.uaa);
    if plan.needs_token() {
        let token = tokens.get().await.map_err(|error| ("token", error))?;
        passed("token", issuer.map_or("given by the caller".into(), |uaa| format!("issued by {uaa}")));
        token.check_scope(accepted_scopes(&plan)).map_err(|error| ("scope", error))?;
        if let Some(scopes) = &token.scopes {
            passed("scope", printable(scopes.join(" ")));
        }
    }
    let source = transport::open(&plan, &links.stream, &tokens).await.map_err(|error| ("connect", error))?;
    passed("connect", format!("{} accepted the connection", shown(source.url())));
    Ok(())
}
