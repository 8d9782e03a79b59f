# Any Debian-like image will do whose python3 is 3.11 or later and has venv.
ARG BASE_IMAGE=python:3.13-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/cattree
ENV PATH=/opt/cattree/bin:$PATH
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY engine engine
COPY service service
RUN pip install --no-cache-dir --constraint constraints.txt '.[onnx]'
COPY deploy/entrypoint.sh /opt/cattree/bin/entrypoint
RUN chmod 755 /opt/cattree/bin/entrypoint && entrypoint --compile-kernels

FROM ${BASE_IMAGE}
COPY --from=build /opt/cattree /opt/cattree
# /data is open to all so that the container can run under any user id.
RUN useradd --uid 10001 --no-create-home cattree && install --directory --mode 1777 /data
ENV PATH=/opt/cattree/bin:$PATH CATTREE_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint"]
CMD ["serve", "--host", "0.0.0.0"]
