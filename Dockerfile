# docs/installing.md says how to run this.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

# It has no authorities for TLS, so the binary uses its own copy of Mozilla's.
FROM debian:bookworm-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/notaql notaql
COPY --from=build /installed/bin/notaql /usr/local/bin/notaql
USER 10001
WORKDIR /var/lib/notaql
VOLUME /var/lib/notaql
EXPOSE 27117 6479 8417
ENTRYPOINT ["notaql"]
CMD ["serve"]
