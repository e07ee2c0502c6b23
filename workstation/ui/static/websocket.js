// The page's WebSocket connection, with automatic reconnection.
const UPDATE_TIMEOUT_MS = 6000; // Updates arrive every second. A broken link fires no close event.
const RECONNECT_DELAY_MS = 1000;
const CLOSE_CODE_UNAUTHENTICATED = 4401;

export function connectWebSocket(query, listeners) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?${query}`);
  let watchdogTimer = setTimeout(closeAndReconnect, UPDATE_TIMEOUT_MS);

  function closeAndReconnect(event) {
    clearTimeout(watchdogTimer);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    listeners.onDisconnect(event?.code === CLOSE_CODE_UNAUTHENTICATED ? "signed out" : "disconnected");
    setTimeout(() => connectWebSocket(query, listeners), RECONNECT_DELAY_MS);
  }

  socket.binaryType = "arraybuffer";
  socket.onopen = () => listeners.onOpen((text) => socket.readyState === WebSocket.OPEN && socket.send(text));
  socket.onclose = closeAndReconnect;
  socket.onmessage = ({ data }) => {
    // Neither a preview nor a page proves that alarm updates arrive, so they do not reset the watchdog.
    if (typeof data !== "string") return listeners.onPreview(data);
    const message = JSON.parse(data);
    if (!message.fragments) return listeners.onPage(message);
    listeners.onUpdate(message);
    // Reset after onUpdate, so that an update that throws also leads to the timeout.
    clearTimeout(watchdogTimer);
    watchdogTimer = setTimeout(closeAndReconnect, UPDATE_TIMEOUT_MS);
  };
}
