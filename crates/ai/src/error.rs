//! Failures, named by what the caller does next.

use std::time::Duration;

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Try again later. A stream has already used up its retries when it returns this.
    Transient,
    /// Shrink the conversation and try again.
    ContextTooLong,
    /// [`unseal`](crate::Message::unseal) the conversation and try again.
    ReasoningRefused,
    /// Remove the images and try again.
    ImagesRefused,
    /// Fix the key.
    Credentials,
    /// Add credit, or use another provider.
    Quota,
    /// Give up: the same request would fail again.
    Rejected,
}

/// Whether an [`Error`] is part of an outage: a time in which a model takes no requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The provider has said so: it is unavailable, or a rate limit or a quota is used up.
    Stated,
    /// Either the provider or this one request is at fault, as after a 500 or a broken connection.
    Possible,
    /// No: waiting would not help this request.
    No,
}

/// A failed request. Its text never holds the key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    /// How long the server asked us to wait.
    pub(crate) retry_after: Option<Duration>,
    /// The model wrote something unusable. Each retry is paid for, so there are fewer.
    pub(crate) model_fault: bool,
    /// The server accepted the request, and its stream then stopped with no reason given.
    pub(crate) cut: bool,
    /// The message mentions images. That matters only if the request had some.
    pub(crate) mentions_images: bool,
    /// The server said nothing for too long, perhaps while the model wrote.
    pub(crate) silent: bool,
    /// The HTTP status, or the one that an error in a stream states.
    pub(crate) status: Option<u16>,
    pub(crate) refused_tool: Option<String>,
    pub(crate) unreachable: bool,
    pub(crate) rate_limited: bool,
    /// What [`Self::outage`] gives, if the error is transient.
    pub(crate) outage: Outage,
}

impl Error {
    /// What to do next.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the request could not be delivered, as when nothing listens at the provider's
    /// address, or its key could not be fetched.
    pub fn is_unreachable(&self) -> bool {
        self.unreachable
    }

    /// Whether the server found fault with the request's content, and not with its sender or its
    /// address.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.status, Some(400 | 422))
    }

    /// The tool whose schema the server refused, if it said which. The request may succeed without
    /// that tool.
    pub fn refused_tool(&self) -> Option<&str> {
        self.refused_tool.as_deref()
    }

    /// Whether the request is over a rate limit, which a smaller one may be within.
    pub fn is_rate_limited(&self) -> bool {
        self.rate_limited
    }

    /// Whether other requests to the model would fail too, for a while.
    pub fn outage(&self) -> Outage {
        match self.kind {
            ErrorKind::Quota => Outage::Stated,
            ErrorKind::Transient if !self.model_fault => self.outage,
            // A refused certificate may be a hotel's login page, and a source of keys may be down.
            _ if self.unreachable => self.outage,
            _ => Outage::No,
        }
    }

    /// How long the server asked us to wait, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            model_fault: false,
            cut: false,
            mentions_images: false,
            silent: false,
            status: None,
            refused_tool: None,
            unreachable: false,
            rate_limited: false,
            outage: Outage::Possible,
        }
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// The provider's source of keys gave none, so nothing was sent.
    pub(crate) fn no_key(message: String) -> Self {
        Self { unreachable: true, ..Self::new(ErrorKind::Credentials, message) }
    }

    pub(crate) fn is_for_want_of_key(&self) -> bool {
        self.unreachable && self.kind == ErrorKind::Credentials
    }

    pub(crate) fn cut(message: impl Into<String>) -> Self {
        Self { cut: true, ..Self::transient(message) }
    }

    pub(crate) fn model_fault(message: impl Into<String>) -> Self {
        Self { model_fault: true, ..Self::transient(message) }
    }
}
