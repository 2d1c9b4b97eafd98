// Calls to the server. Whatever goes wrong becomes an Error whose message can be shown as it is.

export const UNREACHABLE = "The server does not answer. Is cutline serve still running?";

/** What a refusal says. Cutline's own are JSON; a proxy's, or a crash, may be anything. */
export function refusal(status, body) {
  try {
    const {error} = JSON.parse(body);
    if (typeof error === "string") return new Error(error);
  } catch {}
  if (status === 413) return new Error("The file is larger than the server accepts.");
  return new Error(`The server failed (error ${status}). Try again; its log says more.`);
}

/** The JSON at `url`. With a `body`, the call is a POST. */
export async function ask(url, body) {
  const post = {
    method: "POST", body: JSON.stringify(body), headers: {"Content-Type": "application/json"},
  };
  let reply, text;
  try {
    reply = await fetch(url, body && post);
    text = await reply.text();
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (!reply.ok) throw refusal(reply.status, text);
  return JSON.parse(text);
}

/**
 * Sends a video and resolves to its timeline. `onProgress(stage, share)` hears of "Sending" and
 * then "Watching". It uses XMLHttpRequest because fetch does not say how far an upload has come.
 */
export function timelineOf(file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let read = 0;

    function readLines() {
      if (request.status !== 200) return;
      const end = request.responseText.lastIndexOf("\n") + 1;
      for (const line of request.responseText.slice(read, end).split("\n").filter(Boolean)) {
        const {progress, result, error} = JSON.parse(line);
        if (result) resolve(result);
        else if (error) reject(new Error(error));
        else onProgress("Watching", progress);
      }
      read = end;
    }

    request.open("POST", "timeline?name=" + encodeURIComponent(file.name));
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("Accept", "application/x-ndjson");
    request.upload.onprogress = sent => onProgress("Sending", sent.loaded / sent.total);
    request.onprogress = readLines;
    request.onload = () => {
      readLines();
      reject(request.status === 200 ? new Error(UNREACHABLE) : refusal(request.status, request.responseText));
    };
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(signal.reason);
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
