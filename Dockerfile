FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# git fetches skills, and python3 serves the tool of that name.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home mantis \
    && install -d -o mantis -g mantis /agent /models
COPY --from=build /out/bin/mantisclaw /usr/local/bin/
USER mantis
# The dashboard leaves loopback only once MANTISCLAW_API_KEY is set too.
ENV MANTISCLAW_HOME=/agent XDG_CACHE_HOME=/models MANTISCLAW_DASHBOARD_HOST=0.0.0.0
WORKDIR /agent
VOLUME ["/agent", "/models"]
EXPOSE 8080
ENTRYPOINT ["mantisclaw"]
CMD ["run"]
