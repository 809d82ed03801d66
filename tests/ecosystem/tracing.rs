//! The spans of compiles and transfers.

use std::sync::{Arc, Mutex};

use accfuse::prelude::*;
use accfuse_tests::{Subject, conform};
use tracing::Subscriber;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

conform!(compiles_and_transfers_have_spans);

#[derive(Clone, Default)]
struct Names(Arc<Mutex<Vec<&'static str>>>);

impl<S: Subscriber> Layer<S> for Names {
    fn on_new_span(&self, span: &Attributes, _: &Id, _: Context<S>) {
        self.0
            .lock()
            .unwrap()
            .extend((span.metadata().target() == "accfuse").then(|| span.metadata().name()));
    }
}

fn spans<T>(work: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    // With one subscriber alive, `tracing` lets a thread that has none switch a span off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let names = Names::default();
    let result = tracing::subscriber::with_default(tracing_subscriber::registry().with(names.clone()), work);
    (result, names.0.lock().unwrap().clone())
}

fn compiles_and_transfers_have_spans(t: &Subject) {
    let t = t.fresh();
    let (double, compiling) = spans(|| t.compile(|xs: Acc<u32>| xs * 2));
    assert_eq!(compiling[0], "compile");
    assert_eq!(compiling.contains(&"compile_kernel"), !t.is_interpreter());
    assert_eq!(compiling.contains(&"compile_shader"), t.is_gpu());

    let (_, calling) = spans(|| double.call(&[1, 2, 3]).unwrap().to_vec().unwrap());
    assert_eq!(calling, if t.is_gpu() { &["upload", "download"][..] } else { &[] });

    let (_, transforming) = spans(|| t.run(fill(16, BabyBear::ONE).fft()));
    assert_eq!(transforming.contains(&"compile_transform"), !t.is_interpreter());
}
