//! What a person changes through Planck.
