# An agent: kernelgauge and git on top of an image that has your torch, Triton and compilers.
ARG BASE=python:3.12
FROM $BASE
COPY . /source
# A torch that the base already has is kept.
RUN pip install --no-cache-dir "/source[gpu]" && rm -r /source
RUN command -v git || (apt-get update && apt-get install --yes --no-install-recommends git)
RUN useradd --uid 10001 --home-dir /state kernelgauge && install -d -o kernelgauge /state
USER 10001
WORKDIR /state
ENTRYPOINT ["kernelgauge", "agent", "--device", "cuda"]
