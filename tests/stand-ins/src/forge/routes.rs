//! The routes that the fakes have, each with those of its parameters that they act on.
//!
//! Each route and name is in the forge's OpenAPI file, or for GitLab's notes and discussions in the
//! source of its API. A real forge ignores a parameter that it lacks, and these refuse it.

use super::{Problem, Request, not_found};

/// The method, the path after the repository's, and the parameters of the query or the body. In a
/// path, `*` stands for one segment.
pub(super) type Route = (&'static str, &'static str, &'static [&'static str]);

const PAGED: &[&str] = &["page", "per_page"];

pub(super) const GITHUB: &[Route] = &[
    ("GET", "", &[]),
    ("GET", "/collaborators/*/permission", &[]),
    ("GET", "/issues", &["state", "labels", "page", "per_page"]),
    ("GET", "/issues/*", &[]),
    ("PATCH", "/issues/*", &["state"]),
    ("POST", "/issues/*/comments", &["body"]),
    ("GET", "/pulls", &["state", "head", "page", "per_page"]),
    ("POST", "/pulls", &["head", "base", "title", "body"]),
    ("GET", "/pulls/*", &[]),
    ("PATCH", "/pulls/*", &["body", "state"]),
    ("GET", "/pulls/*/reviews", PAGED),
    ("GET", "/pulls/*/comments", PAGED),
    ("GET", "/commits/*/status", PAGED),
    ("GET", "/commits/*/check-runs", PAGED),
    ("GET", "/actions/runs", &["head_sha", "page", "per_page"]),
    ("GET", "/actions/runs/*/jobs", PAGED),
    ("GET", "/actions/jobs/*/logs", &[]),
];

pub(super) const GITLAB: &[Route] = &[
    ("GET", "", &[]),
    ("GET", "/members/all/*", &[]),
    ("GET", "/issues", &["state", "labels", "page", "per_page"]),
    ("GET", "/issues/*", &[]),
    ("PUT", "/issues/*", &["state_event"]),
    ("GET", "/issues/*/notes", PAGED),
    ("GET", "/merge_requests", &["state", "source_branch", "page", "per_page"]),
    ("POST", "/merge_requests", &["source_branch", "target_branch", "title", "description"]),
    ("GET", "/merge_requests/*", &[]),
    ("PUT", "/merge_requests/*", &["description", "state_event"]),
    ("POST", "/merge_requests/*/notes", &["body"]),
    // The OpenAPI file gives this one no pages, but the source does.
    ("GET", "/merge_requests/*/reviewers", PAGED),
    ("GET", "/merge_requests/*/discussions", PAGED),
    ("GET", "/repository/commits/*/statuses", PAGED),
    ("GET", "/jobs/*/trace", &[]),
];

impl Request {
    /// The segments of the path after `root`, if the request fits one of `routes`.
    pub(super) fn route(&self, root: &str, routes: &[Route]) -> Result<Vec<&str>, Problem> {
        let segments =
            Vec::from_iter(self.path.strip_prefix(root).ok_or_else(not_found)?.split('/'));
        let fits = |(method, pattern, _): &&Route| {
            let pattern = Vec::from_iter(pattern.split('/'));
            self.method == *method
                && pattern.len() == segments.len()
                && pattern.iter().zip(&segments).all(|(want, has)| want == has || *want == "*")
        };
        let (method, _, names) = routes.iter().find(fits).ok_or_else(not_found)?;
        let is_json = self.header("content-type") == "application/json" && self.body.is_object();
        if (*method != "GET") != is_json || is_json && !self.query.is_empty() {
            return Err(Problem::new(400, "only a GET has a query, and all else has JSON"));
        }
        let in_body = self.body.as_object().into_iter().flat_map(|fields| fields.keys());
        match in_body.chain(self.query.keys()).find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(Problem::new(400, format!("{name} is no parameter"))),
            None => Ok(segments[1..].to_vec()),
        }
    }
}
