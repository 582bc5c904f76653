# The server. It has no torch and needs no GPU.
FROM python:3.12-slim AS build
RUN python -m venv /opt/kernelgauge
ENV PATH=/opt/kernelgauge/bin:$PATH
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[server,postgres]"

FROM python:3.12-slim
COPY --from=build /opt/kernelgauge /opt/kernelgauge
ENV PATH=/opt/kernelgauge/bin:$PATH
RUN useradd --uid 10001 kernelgauge && install -d -o kernelgauge /data
USER 10001
# Without KERNELGAUGE_DB, the SQLite file is kept here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["kernelgauge"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
