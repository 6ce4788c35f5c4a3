# From the root of the repository: docker build -f crates/controller/Dockerfile -t davit-controller .
# Compiling the AWS SDK takes about 8 GiB of memory.
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p davit-controller

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/davit-controller /usr/local/bin/davit-controller
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/davit-controller"]
