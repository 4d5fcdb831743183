//! What the highlighter knows of each language.

pub struct Language {
    /// The names that may follow a code fence or end a file's name, separated by spaces.
    pub names: &'static str,
    pub keywords: &'static str,
    /// The opening and closing delimiter of each kind of comment.
    pub comments: &'static [(&'static str, &'static str)],
    /// String delimiters, longest first.
    pub quotes: &'static [&'static str],
    pub ignores_case: bool,
    /// Whether it has unquoted words, in which hyphens, capitals and apostrophes mean nothing.
    pub has_bare_words: bool,
    /// What comes before a colon is a key.
    pub has_keys: bool,
    pub has_tags: bool,
}

const SLASHES: Language = Language {
    names: "",
    keywords: "",
    comments: &[("//", "\n"), ("/*", "*/")],
    quotes: &["\"\"\"", "\"", "'", "`"],
    ignores_case: false,
    has_bare_words: false,
    has_keys: false,
    has_tags: false,
};
const HASHES: Language =
    Language { comments: &[("#", "\n")], quotes: &["\"\"\"", "'''", "\"", "'"], ..SLASHES };

pub const LANGUAGES: &[Language] = &[
    Language {
        names: "rust rs",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
            impl in let loop match mod move mut pub ref return self static struct super trait true \
            type unsafe use where while",
        // An apostrophe is more often a lifetime's.
        quotes: &["\""],
        ..SLASHES
    },
    Language {
        names: "javascript js jsx mjs cjs typescript ts tsx mts",
        keywords: "as async await break case catch class const continue default delete do else \
            enum export extends false finally for from function if implements import in instanceof \
            interface let new null of private readonly return static switch this throw true try \
            type typeof undefined var void while yield",
        ..SLASHES
    },
    Language {
        names: "go golang",
        keywords: "break case chan const continue default defer else false for func go if import \
            interface map nil package range return select struct switch true type var",
        ..SLASHES
    },
    Language {
        names: "c h hpp cpp c++ cc cs csharp java kotlin kt swift scala dart php zig",
        keywords: "abstract async auto await bool boolean break case catch char class const \
            continue default define do double else enum extends false final finally float fn for \
            foreach fun func function guard if implements import in include int interface let long \
            namespace new nil null nullptr override package private protected public return sizeof \
            static struct switch template this throw throws true try typedef unsigned using val var \
            virtual void when while",
        ..SLASHES
    },
    Language {
        names: "python py",
        keywords: "False None True and as assert async await break class continue def del elif \
            else except finally for from global if import in is lambda not or pass raise return \
            self try while with yield",
        ..HASHES
    },
    Language {
        names: "ruby rb elixir ex exs",
        keywords: "alias and begin case class cond def defmodule defp do else elsif end ensure \
            false fn if import module nil not or require rescue return self true unless use when \
            while with yield",
        ..HASHES
    },
    Language {
        names: "bash sh shell zsh console dockerfile makefile",
        keywords: "case do done elif else esac export fi for function if in local return then until \
            while ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM RUN USER WORKDIR",
        has_bare_words: true,
        ..HASHES
    },
    Language {
        names: "sql",
        keywords: "add all alter and as asc begin between by case commit create default delete desc \
            distinct drop else end exists foreign from group having in index inner insert into is \
            join key left like limit not null on or order primary references returning select set \
            table then union unique update values when where with",
        comments: &[("--", "\n"), ("/*", "*/")],
        ignores_case: true,
        ..SLASHES
    },
    Language { names: "json jsonc jsonl", keywords: "false null true", has_keys: true, ..SLASHES },
    Language {
        names: "yaml yml toml ini env",
        keywords: "false null true",
        has_bare_words: true,
        has_keys: true,
        ..HASHES
    },
    Language {
        names: "css scss",
        keywords: "import important keyframes layer media supports",
        has_bare_words: true,
        has_keys: true,
        ..SLASHES
    },
    Language {
        names: "html xml svg vue svelte",
        comments: &[("<!--", "-->")],
        quotes: &["\""],
        has_bare_words: true,
        has_tags: true,
        ..SLASHES
    },
];
