//! What the host program has said about itself.

/// Each field is set by the `Builder` method that has nearly its name.
#[derive(Clone, Copy, Default)]
pub(crate) struct HostOptions {
    pub attended: bool,
    pub exits_at_rest: bool,
    pub approves_all: bool,
    pub lacks_approver: bool,
    pub api_port: Option<u16>,
}
