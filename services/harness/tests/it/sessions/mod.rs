//! What a person does with a session besides prompting.
