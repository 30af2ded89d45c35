#!/usr/bin/env bash
# Sends each line of its input through a session's queue with mosquitto's clients, in MQTT 3.1.1 at QoS 1, and prints what comes out.
# Usage: mosquitto_relay.sh SESSION PUBLISHER_URL CONSUMER_URL
# The session is subscribed to the topic of its own name.
set -euo pipefail
session=$1 publisher_url=$2 consumer_url=$3

exec {input}<&0 # a job in the background would not get it
{ cat <&"$input"; echo end; } | mosquitto_pub --url "$publisher_url/$session" --qos 1 --stdin-line &
publisher=$!
exec {messages}< <(exec mosquitto_sub --url "$consumer_url/$session" --qos 1 --id "$session" --disable-clean-session)
consumer=$!

while read -r -u "$messages" line && [[ $line != end ]]; do
	echo "$line"
done
[[ $line == end ]]
kill "$consumer"
wait "$publisher"
