// Small pieces of the page, and how it words times and captions. Users' text only ever goes in as text.

export const byId = id => document.getElementById(id);

/** `name` is a tag with its classes, such as "p.note". Children that are false or null are left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split("."), made = document.createElement(tag);
  made.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) made.setAttribute(key, value); else made[key] = value;
  }
  fill(made, ...children);
  return made;
}

export const fill = (parent, ...children) => parent.replaceChildren(...children.filter(Boolean));

export function icon(name) {
  const [svg, use] = ["svg", "use"].map(tag => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.ariaHidden = "true";
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

/** A button with no text. `subject` tells a screen reader's user which of many like it this is. */
export function iconButton(name, title, onclick, subject) {
  const ariaLabel = subject ? `${title}: ${subject}` : title;
  return element(`button.icon.${name}`, {type: "button", title, ariaLabel, onclick}, icon(name));
}

/** A click handler that ignores the second click of a double one, which may land on another row. */
export const singleClick = handler => event => { if (event.detail < 2) handler(); };

export function select(choices, properties) {
  const options = Object.entries(choices).map(([value, text]) => element("option", {value}, text));
  return element("select", properties, ...options);
}

export const heading = (text, ...beside) =>
  element("div.heading", {}, element("h1", {tabIndex: -1, dir: "auto"}, text), ...beside);

export const emptyState = (picture, title, ...more) =>
  element("div.empty", {}, icon(picture), element("h2", {}, title), ...more);

/** Shows the note if there is a text, and hides it otherwise. */
export function note(box, text, ...more) {
  fill(box, text, ...more);
  box.hidden = !text;
}

export const errorNote = () => element("p.note.error", {role: "alert", hidden: true});
export const retryButton = onclick => element("button.retry", {type: "button", onclick}, "Try again");

let toastTimer;

/** A passing message. One that reports a failure, or has a button, stays until it is closed. */
export function toast(text, {isError = false, undo} = {}) {
  const box = byId("toast"), before = document.activeElement;
  const close = () => {
    if (box.contains(document.activeElement)) (before.isConnected ? before : byId("view")).focus({preventScroll: true});
    fill(box);
  };
  fill(box, element("span", {}, text),
    undo && element("button", {onclick: singleClick(() => { close(); undo(); })}, "Undo"),
    (isError || undo) && element("button", {onclick: close}, "Close"));
  clearTimeout(toastTimer);
  if (!isError && !undo) toastTimer = setTimeout(close, 5000);
}

/** A modal dialog around a form. It closes once `onSubmit(signal)` is done, and shows its error if not. */
export function dialog(title, fields, action, onSubmit) {
  const problem = errorNote(), working = element("progress", {hidden: true, ariaLabel: "Working"});
  const stop = new AbortController();
  const form = element("form", {}, element("h2", {}, title), ...fields, problem, working,
    element("p.row.end", {},
      element("button", {type: "button", onclick: () => box.close()}, "Cancel"),
      element("button.primary", {}, action)));
  const box = element("dialog", {ariaLabel: title, onclose: () => { stop.abort(); box.remove(); }}, form);
  form.onsubmit = async event => {
    event.preventDefault();
    if (!working.hidden) return;
    working.hidden = false;
    try {
      await onSubmit(stop.signal);
      box.close();
    } catch (error) {
      note(problem, error.message);
    }
    working.hidden = true;
  };
  document.body.append(box);
  box.showModal();
}

export function clock(seconds) {
  const whole = Math.floor(Math.max(0, seconds)), two = n => String(n % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(whole)}`;
}

export const span = ({start, end}) => `${clock(start)} – ${clock(Math.max(end, start + 1))}`;
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
export const fileName = path => path.slice(path.lastIndexOf("/") + 1);
export const folderOf = path => path.slice(0, path.lastIndexOf("/"));

// Which captions the model is unsure of. What a person has typed is never among them.
let unsureBelow = 0;

export const setUnsureBelow = threshold => { unsureBelow = threshold; };
export const isEdited = cue => (cue.original ?? null) !== null;
export const isUnsure = scene => !isEdited(scene) && (scene.confidence ?? 1) < unsureBelow;

/** A scene's caption, with the mark that subtitle files have too. */
export const marked = (scene, text = scene.text) => text && isUnsure(scene) ? `${text} (?)` : text;
