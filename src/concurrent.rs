//! Runs a bounded number of tasks at once.

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};

/// The results of `work` on each item, as they finish. A task takes its memory only once it starts,
/// and dropping the stream starts no more.
pub fn map_concurrent<'a, I, F, T>(
    items: impl IntoIterator<Item = I>,
    at_once: usize,
    work: impl Fn(I) -> F + Send + 'a,
) -> BoxStream<'a, T>
where
    I: Send + 'a,
    F: Future<Output = T> + Send + 'a,
    T: Send + 'a,
{
    let items: Vec<I> = items.into_iter().collect();
    stream::iter(items)
        .map(move |item| -> BoxFuture<'a, T> { work(item).boxed() })
        .buffer_unordered(at_once)
        .boxed()
}
