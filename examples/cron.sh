#!/bin/sh
# Ingests new logs, and prints (so that cron mails) only what needs attention.
#
#   17 * * * *  cd /srv/gvss && ./cron.sh /var/log/router /var/lib/node_exporter
#
# Run `gvss fit` once beforehand, and again after you have dealt with an alarm.
set -u
logs=$1
metrics=$2
status=0

gvss ingest "$logs" --growing --quarantine --quiet || status=$?
gvss stale --max-silence 24h --prometheus "$metrics/gvss-stale.prom" --quiet || status=$?
gvss drift-test --scan --since-fit --prometheus "$metrics/gvss-scan.prom" --quiet || status=$?
exit "$status"
