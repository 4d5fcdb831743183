# Beads publishes no image, so this one is made from its release.

ARG BEADS_BASE_IMAGE=debian:12.13-slim

FROM ${BEADS_BASE_IMAGE} AS base
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/*
ENV BEADS_VERSION=1.3.0

FROM base AS release
# The folder of the release's files, and the sum of the one for this processor.
ARG BEADS_RELEASE_URL=https://github.com/gastownhall/beads/releases/download/v${BEADS_VERSION}
ARG BEADS_SHA256=""
WORKDIR /release
RUN architecture=$(dpkg --print-architecture) \
    && case ${architecture} in \
        amd64) sum=2f92b904ecf35b607e44dc5c39229173af69c54f1183e8d709f1773540cdcf3b ;; \
        arm64) sum=4ce9446a68edc13202b76c84a47d66fb3dad2787b6464c9522a108faf9c1c608 ;; \
        *) echo "Beads has no release for ${architecture}" >&2; exit 1 ;; \
    esac \
    && curl --fail --silent --show-error --location --retry 3 --output beads.tar.gz \
        "${BEADS_RELEASE_URL}/beads_${BEADS_VERSION}_linux_${architecture}.tar.gz" \
    && echo "${BEADS_SHA256:-${sum}}  beads.tar.gz" | sha256sum --check --strict \
    && tar --extract --no-same-owner --file beads.tar.gz

FROM base
COPY --from=release /release/bd /usr/local/bin/bd
COPY --chmod=755 start.sh /usr/local/bin/start-beads
ENV HOME=/tmp \
    BD_DISABLE_METRICS=1 \
    BEADS_DIR=/data/.beads \
    BEADS_DOLT_AUTO_START=0 \
    BEADS_DOLT_SERVER_MODE=1
WORKDIR /data
EXPOSE 8377
CMD ["start-beads"]
