// The frame around every view: the search box, the places, and videos that are chosen or dropped.

import {byId, setUnsureBelow, toast} from "./elements.js";
import {libraryView, resultsView, videoView} from "./library.js";
import {moments, onMoments, refreshMoments} from "./moments.js";
import {momentsView} from "./moments-view.js";
import {go, startRouter} from "./router.js";
import {ask} from "./server.js";
import {addUpload, resumeUploads} from "./uploads.js";
import {uploadsView, uploadView} from "./uploads-view.js";

let settings;

function chooseView(parameters) {
  if (!settings) return connecting;
  const [place, view] =
    parameters.has("upload") ? ["uploads", uploadView]
    : !settings.has_index || parameters.get("view") === "uploads" ? ["uploads", (box, _, signal) => uploadsView(box, settings, signal)]
    : parameters.get("view") === "moments" ? ["moments", momentsView]
    : parameters.has("video") ? ["library", videoView]
    : ["library", parameters.get("q")?.trim() ? resultsView : libraryView];
  for (const link of byId("places").children) link.ariaCurrent = link.id === `to-${place}` ? "page" : null;
  if (view !== videoView) byId("query").value = parameters.get("q") ?? "";
  return view;
}

/** Stands in for the view until the server has said what it offers. */
async function connecting(box, parameters, signal) {
  settings = await ask("settings");
  setUnsureBelow(settings.unsure_below);
  for (const id of ["search", "to-library", "to-moments"]) byId(id).hidden = !settings.has_index;
  byId("sign-out").hidden = !settings.has_key;
  if (settings.has_index) refreshMoments().catch(() => {});  // Their own view says what is wrong.
  await resumeUploads();
  await chooseView(parameters)(box, parameters, signal);
}

async function add(entries) {
  const faults = [], adding = [];
  for (const {file, isFolder} of entries) {
    if (isFolder) {
      faults.push(`${file.name} is a folder. Drop its videos here, or run cutline index on it.`);
    } else if (file.size > settings?.max_bytes) {
      faults.push(`${file.name} is larger than the ${settings.max_bytes / 2 ** 20} MB that this server takes.`);
    } else {
      adding.push(addUpload(file).catch(error => void faults.push(`${file.name}: ${error.message}`)));
    }
  }
  const ids = (await Promise.all(adding)).filter(Boolean);
  if (ids.length) go(ids.length === 1 ? `?upload=${ids[0]}` : "?view=uploads");
  const more = faults.length > 3 ? ` ${faults.length - 3} more were left out too.` : "";
  if (faults.length) toast(faults.slice(0, 3).join(" ") + more, {isError: true});
}

const carriesFiles = event => event.dataTransfer.types.includes("Files");
document.ondragover = event => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = event => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  add([...event.dataTransfer.items].filter(item => item.kind === "file")
    .map(item => ({file: item.getAsFile(), isFolder: item.webkitGetAsEntry()?.isDirectory})));
};
byId("add").onclick = () => byId("file").click();
byId("file").onchange = ({target}) => {
  add([...target.files].map(file => ({file})));
  target.value = "";  // Otherwise choosing the same file again would be no change.
};
byId("search").onsubmit = event => {
  event.preventDefault();
  go(`?${new URLSearchParams({q: byId("query").value.trim()})}`);
};
byId("skip").onclick = event => {
  event.preventDefault();
  byId("view").focus();
};
byId("sign-out").onclick = () =>
  ask("session", {method: "DELETE"}).then(() => location.assign("?"), error => toast(error.message, {isError: true}));
onMoments(() => Object.assign(byId("gathered"), {textContent: moments().length, hidden: !moments().length}));

startRouter(chooseView);
