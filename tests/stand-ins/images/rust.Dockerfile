ARG BASE
FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends gcc libc6-dev
COPY ca-certificates.crt /etc/ssl/certs/
COPY toolchain /usr/local/
ENV CARGO_HOME=/usr/local/cargo
