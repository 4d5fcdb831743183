//! Holds secrets and host rules, and adds credentials to the requests of those who hold none.
