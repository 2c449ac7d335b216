// The browser's half of the controls in browser.py.

const PIECE_BYTES = 1 << 20;
const PATIENCE_MS = 15000;

const newId = () => Math.random().toString(36).slice(2);

function button(model, el, icon) {
  const element = document.createElement("button");
  const picture = document.createElement("i");
  const words = document.createTextNode(model.get("description"));
  element.className = "jupyter-button widget-button";
  picture.className = `fa fa-${icon}`;
  picture.ariaHidden = true;
  element.append(picture, words);
  el.append(element);
  return [element, words];
}

function Secret(model, el) {
  const input = document.createElement("input");
  Object.assign(input, { type: "password", autocomplete: "new-password", ariaLabel: "API key" });
  const hint = () => {
    input.placeholder = model.get("held") ? "Held in memory" : model.get("description");
  };
  input.oninput = () => model.send({ key: input.value });
  model.on("msg:custom", () => (input.value = ""));
  model.on("change:held", hint);
  model.on("change:description", hint);
  hint();
  el.classList.add("widget-text");
  el.append(input);
}

function Upload(model, el) {
  const [element, words] = button(model, el, "upload");
  const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  let file, id, timer;

  function finish(remark) {
    clearTimeout(timer);
    words.data = remark ?? model.get("description");
    input.value = "";
  }

  async function sendFrom(offset) {
    words.data = `Uploading ${Math.floor((100 * offset) / (file.size || 1))}%`;
    clearTimeout(timer);
    timer = setTimeout(() => (words.data = "Waiting for the kernel…"), PATIENCE_MS);
    const message = { id, name: file.name, size: file.size, offset };
    try {
      const piece = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
      model.send(message, undefined, [piece]);
    } catch {
      finish("Cannot read that file. Try again");
    }
  }

  element.onclick = () => input.click();
  input.onchange = () => {
    if (!input.files.length) return;
    [file, id] = [input.files[0], newId()];
    sendFrom(0);
  };
  model.on("msg:custom", (reply) => {
    if (reply.id !== id) return;
    if (reply.received === null || reply.received >= file.size) finish();
    else sendFrom(reply.received);
  });
  el.append(input);
}

function Download(model, el) {
  const [element] = button(model, el, "download");
  let id, pieces;

  element.onclick = () => {
    [id, pieces] = [newId(), []];
    model.send({ id });
  };
  model.on("msg:custom", (reply, buffers) => {
    if (reply.id !== id) return;
    if (!reply.name) return pieces.push(buffers[0]);
    const href = URL.createObjectURL(new Blob(pieces.splice(0)));
    Object.assign(document.createElement("a"), { href, download: reply.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  });
}

export default {
  render({ model, el }) {
    ({ Secret, Upload, Download })[model.get("kind")](model, el);
  },
};
