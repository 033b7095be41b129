# From the repository's root: docker build --file deploy/Dockerfile --tag REGISTRY/inlet:VERSION .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --locked --release --bin inlet \
    && install --strip target/release/inlet /usr/local/bin/inlet

# The same release of Debian, so the same C library.
FROM debian:bookworm-slim
RUN groupadd --gid 10001 inlet \
    && useradd --uid 10001 --gid 10001 --no-log-init --create-home inlet
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/inlet /usr/local/bin/
COPY LICENSE /usr/share/doc/inlet/
# By number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
WORKDIR /home/inlet
ENTRYPOINT ["inlet"]
CMD ["--help"]
