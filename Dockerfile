FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin dataforge && cp target/release/dataforge /dataforge

FROM debian:trixie-slim
# Time zones are for freshness schedules, and git is for `impact` and `propose`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/dataforge dataforge
COPY --from=build /dataforge /usr/local/bin/dataforge
USER 10001
WORKDIR /var/lib/dataforge
ENV DATAFORGE_STATE=/var/lib/dataforge/state
VOLUME /var/lib/dataforge
EXPOSE 9280
ENTRYPOINT ["dataforge"]
# This address needs DATAFORGE_TOKEN.
CMD ["watch", "--listen", "0.0.0.0:9280"]
