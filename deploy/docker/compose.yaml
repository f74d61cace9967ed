# A nameserver, and three nodes that elect their master:
#   docker compose -f deploy/docker/compose.yaml up -d
# Nodes advertise their containers' addresses, which this network and a Linux host can reach.
name: gantry

x-server: &server
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *server
  command: [node]
  depends_on: [nameserver]
  # A master hands over, and then forwards sends until clients have the new route.
  stop_grace_period: 90s
  environment:
    GANTRY_BROKER_NAME: broker-a
    GANTRY_NAMESRV_ADDR: nameserver:9876
    GANTRY_ENABLE_CONTROLLER_MODE: "true"

services:
  nameserver:
    <<: *server
    command: [nameserver]
    environment:
      GANTRY_ENABLE_CONTROLLER_IN_NAMESRV: "true"
    ports: ["127.0.0.1:9876:9876"]
    volumes: ["nameserver:/var/lib/gantry"]
  node-1:
    <<: *node
    volumes: ["node-1:/var/lib/gantry"]
  node-2:
    <<: *node
    volumes: ["node-2:/var/lib/gantry"]
  node-3:
    <<: *node
    volumes: ["node-3:/var/lib/gantry"]

volumes:
  nameserver:
  node-1:
  node-2:
  node-3:
