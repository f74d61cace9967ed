# A nameserver, and three nodes that elect their master, with accounts and TLS:
#   docker compose -f deploy/docker/compose.yaml run --rm setup    (once)
#   docker compose -f deploy/docker/compose.yaml up -d
# Nodes advertise their containers' addresses, which this network and a Linux host can reach. The
# certificates name those addresses, so they are fixed.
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
  command: [node, -c, /etc/gantry/node.conf]
  depends_on: [nameserver]
  # A master hands over, and then forwards sends until clients have the new route.
  stop_grace_period: 90s

# Each server sees its own folder of what setup wrote, and not the authority's key.
x-settings: &settings
  type: volume
  source: setup
  target: /etc/gantry
  read_only: true

services:
  setup:
    <<: *server
    profiles: [setup]
    restart: "no"
    network_mode: none
    command: [setup, --lone-nameserver, 172.29.109.10, 172.29.109.11, 172.29.109.12, 172.29.109.13]
    volumes: ["setup:/var/lib/gantry"]
  nameserver:
    <<: *server
    command: [nameserver, -c, /etc/gantry/nameserver.conf]
    networks: {default: {ipv4_address: 172.29.109.10}}
    volumes:
      - nameserver:/var/lib/gantry
      - {<<: *settings, volume: {subpath: gantry-setup/172.29.109.10/gantry, nocopy: true}}
  node-1:
    <<: *node
    networks: {default: {ipv4_address: 172.29.109.11}}
    volumes:
      - node-1:/var/lib/gantry
      - {<<: *settings, volume: {subpath: gantry-setup/172.29.109.11/gantry, nocopy: true}}
  node-2:
    <<: *node
    networks: {default: {ipv4_address: 172.29.109.12}}
    volumes:
      - node-2:/var/lib/gantry
      - {<<: *settings, volume: {subpath: gantry-setup/172.29.109.12/gantry, nocopy: true}}
  node-3:
    <<: *node
    networks: {default: {ipv4_address: 172.29.109.13}}
    volumes:
      - node-3:/var/lib/gantry
      - {<<: *settings, volume: {subpath: gantry-setup/172.29.109.13/gantry, nocopy: true}}

networks:
  default:
    ipam:
      config: [{subnet: 172.29.109.0/24, ip_range: 172.29.109.128/25, gateway: 172.29.109.1}]

volumes:
  setup:
  nameserver:
  node-1:
  node-2:
  node-3:
