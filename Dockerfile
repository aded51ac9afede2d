# PyTorch's Linux wheels bring their own CUDA libraries, so the host needs only NVIDIA's driver.
#   docker build -t rnng .
#   docker run --gpus all rnng make demo
#   docker run --gpus all -v "$PWD:/data" -w /data rnng rnng-evaluate input=items.csv
FROM python:3.11-slim-bookworm

# Triton compiles its kernel launchers with a C compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev make \
    && rm -rf /var/lib/apt/lists/*

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility PIP_NO_CACHE_DIR=1
WORKDIR /app
COPY . .
RUN make .venv/installed
ENV PATH=/app/.venv/bin:$PATH
CMD ["make", "demo"]
