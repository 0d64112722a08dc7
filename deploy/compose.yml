# Runs dataforge beside `datahub docker quickstart`, on its network:
#
#   export DATAFORGE_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yml up --build -d
name: dataforge

services:
  dataforge:
    build: ..
    image: dataforge
    # A watch whose first pass fails exits, as when DataHub is still starting.
    restart: unless-stopped
    environment:
      DATAHUB_GMS_URL: http://datahub-gms:8080
      DATAHUB_GMS_TOKEN: ${DATAHUB_GMS_TOKEN:-}
      # Links are followed by a browser, outside this network.
      DATAHUB_FRONTEND_URL: http://localhost:9002
      DATAFORGE_TOKEN: ${DATAFORGE_TOKEN:?set it to the output of openssl rand -hex 32}
    ports:
      - 127.0.0.1:9280:9280
    volumes:
      - state:/var/lib/dataforge
      # - ../dataforge.toml:/var/lib/dataforge/dataforge.toml:ro
    networks: [datahub]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

networks:
  datahub:
    name: datahub_network
    external: true

volumes:
  state:
