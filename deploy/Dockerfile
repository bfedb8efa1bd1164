# From the repository root: docker build -f deploy/Dockerfile [--target cuda] -t sparseops .

# Any Debian 12 image.
ARG BASE=docker.io/library/debian:12-slim
# The cuda target borrows its /usr/local/cuda-13.0 for compiling. None of it runs.
ARG CUDA_IMAGE=docker.io/nvidia/cuda:13.0.1-devel-ubuntu22.04

FROM ${BASE} AS build
COPY cmake/debian-packages.txt /tmp/
RUN apt-get update \
 && xargs --arg-file=/tmp/debian-packages.txt apt-get install --yes --no-install-recommends \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# Lets a compiler cache that is mounted at /root/.cache/ccache be shared with other checkouts.
ENV CCACHE_BASEDIR=/src
RUN cmake -S . -B build -G Ninja -DSPARSEOPS_CUDA=OFF -DSPARSEOPS_PYTHON=OFF -DSPARSEOPS_TESTS=OFF \
 && cmake --build build \
 && cmake --install build --component programs --prefix /out --strip \
 && xargs --arg-file=deploy/compiled-in-packages.txt -I {} \
      cp /usr/share/doc/{}/copyright /out/share/doc/sparseops/{}.copyright \
 && deploy/needed-packages /out/bin/* >/packages.txt

FROM ${BASE} AS cpu
COPY --from=build /packages.txt /tmp/
RUN apt-get update \
 && xargs --arg-file=/tmp/packages.txt apt-get install --yes --no-install-recommends \
 && rm -rf /var/lib/apt/lists/* /tmp/packages.txt \
 && install --directory --owner 10001 --group 10001 /data
COPY --from=build /out /usr/local
COPY deploy/healthcheck /usr/local/bin/sparseops-healthcheck
# The server refuses this address until it is given TLS and tokens, or --insecure.
ENV SPARSEOPS_LISTEN=0.0.0.0:50051 \
    SPARSEOPS_METRICS_LISTEN=127.0.0.1:9464
USER 10001:10001
# The default --data-dir is in the working directory.
WORKDIR /data
VOLUME /data
EXPOSE 50051 9464
# Recovery may be long, and failures in the start period do not count.
HEALTHCHECK --interval=10s --timeout=3s --start-period=30m CMD ["sparseops-healthcheck"]
ENTRYPOINT ["sparseops-server"]

FROM ${CUDA_IMAGE} AS toolkit

FROM build AS build-cuda
RUN --mount=type=bind,from=toolkit,source=/usr/local/cuda-13.0,target=/usr/local/cuda \
    cmake build -DSPARSEOPS_CUDA=ON -DSPARSEOPS_CUDA_RELEASE=ON \
      -DCMAKE_CUDA_COMPILER=/usr/local/cuda/bin/nvcc \
 && cmake --build build \
 && cmake --install build --component programs --prefix /out --strip

# The CUDA runtime is linked statically, and the container runtime supplies the driver.
FROM cpu AS cuda
COPY --from=build-cuda /out/bin/sparseops-server /usr/local/bin/
# GKE mounts the driver in /usr/local/nvidia, and does not tell the loader.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64

# The default target.
FROM cpu
