#!/bin/bash
# A child of the chaos run: child.sh plain|pinging|library|job|server|terminal|spender|hook
now() { now=${EPOCHREALTIME//[.,]/} && now=${now%???}; }
note() {
  now
  printf '{"kind":"%s","how":"%s","side":"%s","path":"%s","run":%d,"pid":%d,"version":%d,"atMs":%d}\n' \
    "$1" "$2" "$CHAOS_SIDE" "$HEARTWOOD_PATH" "$HEARTWOOD_RUN" $$ "${VERSION:-0}" "$now" >>ledger
}

# Every descendant inherits the lock, so it is free only when the whole of the last family is gone.
if [ "$1" = job ]; then name=jobs+tick; else name=${HEARTWOOD_PATH//\//+}; fi
# The server's new run starts beside its old one.
if [ "$1" != server ]; then
  exec 9>>"locks/$name"
  flock --nonblock 9
  [ $? = 1 ] && note clash
fi

if [ "$1" = hook ]; then
  (setsid sleep 1d &)
  sleep 0.3
  if rm "broken/$HEARTWOOD_HOOK" 2>/dev/null; then note harm broken && exit 1; fi
  note hook "$HEARTWOOD_HOOK"
  exit
fi

[ "$1" = spender ] && printf %s "$HEARTWOOD_PING_URL" >ping-url
note start
if [ -e "broken/$name" ]; then note harm broken && echo "it is broken" && exit 1; fi

sleep 1d &
# A daemon with a session of its own, no parent, and only the variables by which the chaos run knows it.
(env -i CHAOS_MARK="$CHAOS_MARK" CHAOS_SIDE="$CHAOS_SIDE" HEARTWOOD_PATH="$HEARTWOOD_PATH" \
  HEARTWOOD_RUN="$HEARTWOOD_RUN" setsid sleep 1d &)
# One run in four has a descendant that only SIGKILL ends.
if [ "$1" != server ] && ((HEARTWOOD_RUN % 4 == 0)); then (trap '' TERM && setsid sleep 1d &); fi
echo "ready"

case $1 in
  job) sleep $((HEARTWOOD_RUN % 3)) ;;
  library) exec "$NODE" beater.js ;;
  server) exec "$NODE" server.js ;;
  terminal) while read -r line; do echo "heard $line"; done ;;
  plain | spender) while :; do echo "run $HEARTWOOD_RUN is alive" && sleep 2; done ;;
  pinging)
    trap '' PIPE
    url=${HEARTWOOD_PING_URL#http://} && address=${url%%/*}
    while :; do
      # It does not wait long for an answer, so that an outage of the gateway makes no gap in its heartbeats.
      {
        printf 'GET /%s HTTP/1.0\r\nHost: %s\r\n\r\n' "${url#*/}" "$address" >&3 && read -r -t 0.5 <&3
      } 2>/dev/null 3<>"/dev/tcp/${address/://}"
      now && echo "$now" >>"beats/$HEARTWOOD_RUN"
      sleep 1
    done
    ;;
esac
