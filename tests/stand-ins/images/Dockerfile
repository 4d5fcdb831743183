# Stand-ins for the images that the stack pulls. Each has the real one's user, paths, ports and
# variables, and no tool for a health check that the real one lacks. `build` makes them.

ARG BASE

FROM ${BASE} AS lists
RUN apt-get update
ENV DEBIAN_FRONTEND=noninteractive

FROM lists AS wget
RUN apt-get install --yes --no-install-recommends ca-certificates wget

# Debian's searx, SearXNG's ancestor.
FROM lists AS searxng
RUN apt-get install --yes --no-install-recommends searx \
    && mkdir -p /usr/local/searxng/.venv/bin \
    && ln -s /usr/bin/python3 /usr/local/searxng/.venv/bin/python
COPY --chmod=755 searxng.py /usr/local/searxng/entrypoint.sh
ENV GRANIAN_HOST=:: GRANIAN_PORT=8080
VOLUME /etc/searxng /var/cache/searxng
ENTRYPOINT ["/usr/local/searxng/entrypoint.sh"]

# The real server, of an older version.
FROM ${BASE} AS typesense
COPY --chmod=755 typesense-server /opt/
ENTRYPOINT ["/opt/typesense-server"]

# Debian's PostgreSQL. It is unpacked, since installing it would bring LLVM and make a cluster.
FROM lists AS postgres
RUN apt-get install --yes --no-install-recommends libnss-wrapper libpq5 libreadline8 libxml2 tzdata \
    && cd /tmp && apt-get download postgresql-15 postgresql-client-15 \
    && for package in *.deb; do dpkg --fsys-tarfile "$package" | tar -xC / ./usr && rm "$package"; done
COPY --chmod=755 postgres.sh /usr/local/bin/docker-entrypoint.sh
ENV PATH=${PATH}:/usr/lib/postgresql/15/bin PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]

# Tika's real parsers, behind a fake of the server's routes.
FROM wget AS java
RUN apt-get install --yes --no-install-recommends openjdk-17-jre-headless
COPY --chmod=644 tika-app.jar /

FROM java AS tika
COPY --chmod=755 stand-in /usr/local/bin/tika-server
ENV PLANCK_TEST_TIKA_JAR=/tika-app.jar
USER 35002:35002
ENTRYPOINT ["tika-server", "--host", "0.0.0.0", "--port", "9998"]

FROM wget AS agent-vault
COPY --chmod=755 stand-in /usr/local/bin/agent-vault
ENV HOME=/data
VOLUME /data
USER 65532
ENTRYPOINT ["agent-vault"]
CMD ["server", "--host", "0.0.0.0", "--port", "14321"]

FROM ${BASE} AS dolt
COPY --chmod=755 stand-in /usr/local/bin/dolt
VOLUME /var/lib/dolt
WORKDIR /var/lib/dolt
ENTRYPOINT ["dolt", "sql-server", "--host", "0.0.0.0", "--port", "3306"]
