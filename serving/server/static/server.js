// Calls to the server. Whatever goes wrong becomes an Error whose message can be shown as it is.

import {byId, element, note} from "./elements.js";

const UNREACHABLE = "The server does not answer. Is cutline serve still running?";

/** What a refusal says. Cutline's own are JSON; a proxy's, or a crash, may be anything. */
function refusal(status, body) {
  let said = {};
  try {
    said = JSON.parse(body) ?? {};
  } catch {}
  const usual = status === 413 ? "The file is larger than the server accepts."
    : `The server failed (error ${status}). Try again; its log says more.`;
  return Object.assign(new Error(typeof said.error === "string" ? said.error : usual), {status});
}

/** The reply's body as a Blob. If the server wants its key, the person is asked for it first. */
export async function call(url, {json, ...options} = {}) {
  const post = json && {method: "POST", body: JSON.stringify(json), headers: {"Content-Type": "application/json"}};
  let reply, body;
  try {
    reply = await fetch(url, {...post, ...options});
    body = await reply.blob();
  } catch {
    throw options.signal?.aborted ? options.signal.reason : new Error(UNREACHABLE);
  }
  if (reply.status === 401 && url !== "session") return signIn().then(() => call(url, {json, ...options}));
  if (!reply.ok) throw refusal(reply.status, await body.text());
  return body;
}

export const ask = async (url, options) => JSON.parse(await (await call(url, options)).text());

export function download(blob, name) {
  const link = element("a", {href: URL.createObjectURL(blob), download: name});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Posts a video. It uses XMLHttpRequest because fetch does not say how far it has come. */
export function sendVideo(url, file, onShare, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `${url}?${new URLSearchParams({name: file.name, thumbnails: true})}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = sent => onShare(sent.loaded / sent.total);
    request.onload = () => {
      if (request.status === 202) resolve();
      else if (request.status === 401) resolve(signIn().then(() => sendVideo(url, file, onShare, signal)));
      else reject(refusal(request.status, request.responseText));
    };
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(signal.reason);
    signal.onabort = () => request.abort();
    request.send(file);
  });
}

let signingIn;

function signIn() {
  const box = byId("sign-in");
  if (!box.open) box.showModal();
  return signingIn ??= new Promise((resolve, reject) => {
    box.onclose = () => {
      signingIn = undefined;
      reject(new Error("This server asks for its key."));
    };
    box.onsubmit = async event => {
      event.preventDefault();
      try {
        await call("session", {json: {key: byId("key").value}});
      } catch (error) {
        return note(box.querySelector(".note"), error.message);
      }
      note(box.querySelector(".note"));
      byId("key").value = "";
      resolve();
      box.close();
    };
  });
}
