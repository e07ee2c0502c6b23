#!/bin/sh
# Usage: start.sh DIRECTORY
# Runs Mosquitto with the mosquitto.conf beside this script, and reloads it when the workstation changes
# DIRECTORY. A reload applies a renewed certificate, and disconnects nodes whose credentials were revoked.
set -eu
config=$(dirname "$(realpath "$0")")/mosquitto.conf
cd "$1"

compute_checksums() { cksum nodes.passwords workstation.passwords acl server.pem 2>/dev/null; }
# Until Mosquitto has installed its handler, SIGHUP would terminate it or be ignored.
has_sighup_handler() { grep -q '^SigCgt:.*[13579bdf]$' "/proc/$$/status"; }

until loaded_checksums=$(compute_checksums); do
    echo "Waiting for the workstation to write its files to $1" >&2
    sleep 1
done

while sleep 0.2 && kill -0 $$ 2>/dev/null; do
    if checksums=$(compute_checksums) && [ "$checksums" != "$loaded_checksums" ] && has_sighup_handler; then
        loaded_checksums=$checksums
        kill -HUP $$
    fi
done &

exec mosquitto -c "$config"
