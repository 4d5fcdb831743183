# The image of the harness, the sidecar and the workbench. Its context is the repository.

ARG PLANCK_RUST_IMAGE=rust:1.95.0-slim-bookworm
# Any image made from Debian 12 or later will do, such as node:22-bookworm. Agents get its tools.
ARG PLANCK_BASE_IMAGE=debian:12.13-slim
# An image that holds /planck. Naming another skips the compilation.
ARG PLANCK_BINARY_IMAGE=compiled

FROM ${PLANCK_RUST_IMAGE} AS compiled
WORKDIR /source
COPY . .
# The caches spare an upgrade the dependencies. Cargo goes by files' times, and what is cached may
# be of another checkout, so ours are touched.
RUN --mount=type=cache,id=planck-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=planck-target,target=/target,sharing=locked \
    find . -type f -exec touch {} + \
    && cargo build --release --locked --package planck --target-dir /target \
    && cp /target/release/planck /planck

FROM ${PLANCK_BINARY_IMAGE} AS binary

FROM ${PLANCK_BASE_IMAGE}
USER root
# More Debian packages for agents, with spaces between them.
ARG PLANCK_PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl g++ git jq make patch procps python3 python3-venv ripgrep unzip xz-utils \
        ${PLANCK_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

# Many tools fail for a user who has no name.
ARG PLANCK_UID=1000
ARG PLANCK_GID=1000
RUN groupadd --non-unique --gid "${PLANCK_GID}" planck \
    && useradd --non-unique --no-log-init --uid "${PLANCK_UID}" --gid planck --shell /bin/bash planck

COPY --from=binary /planck /usr/local/bin/planck
# What agents install comes last, so that it cannot take the place of `planck` or `git`.
ENV HOME=/home/planck \
    LANG=C.UTF-8 \
    TMPDIR=/tmp \
    PATH=${PATH}:/home/planck/.local/bin:/home/planck/.cargo/bin
USER planck
ENTRYPOINT []
CMD ["planck", "--help"]
