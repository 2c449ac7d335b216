// The browser's half of the controls in pane.py and controls.py.

const PIECE_BYTES = 1 << 20;
const PATIENCE_MS = 15000;
const LOOK_MS = 1500;
const FOCUSABLE = "button:enabled, select:enabled, input:enabled, textarea:enabled";

const newId = () => Math.random().toString(36).slice(2);
const visible = (element) => element.isConnected && element.getClientRects().length > 0;

// A button with `data-key` is pressed by that key, unless the user is typing. Letters also pick
// from a menu, except from a code's menu of tones, after which the next key confirms the row.
function pressShortcut(event, root) {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select:not(.rs-chip *)")) return;
  const buttons = [...root.querySelectorAll("button[data-key]:enabled")].filter(visible);
  buttons.find((button) => button.dataset.key === event.key.toLowerCase())?.click();
}

// Keeps keys, clicks and the focus within the panel, and gives each scripted control its behaviour.
function AssetLoader(model, el) {
  const ending = new AbortController();
  let looking, byKeyboard, lastFocused;

  function listen(type, handle) {
    const within = (event) => {
      const root = el.parentElement;
      if (root?.contains(event.target) && !root.parentElement.closest(".rs")) handle(event, root);
    };
    document.addEventListener(type, within, { capture: true, signal: ending.signal });
  }

  // Files change while the user is away. Asking on a timer would keep a hub from idling.
  function look() {
    if (looking || !el.parentElement || el.parentElement.parentElement?.closest(".rs")) return;
    looking = setTimeout(() => (looking = null), LOOK_MS);
    model.send({});
  }

  // A control that vanishes would hand the focus, and the next key, to the notebook.
  function rescueFocus({ target }, root) {
    const around = [];
    for (let part = target; root.contains(part); part = part.parentElement) around.push(part);
    setTimeout(() => {
      if (document.activeElement !== document.body || (visible(target) && !target.disabled)) return;
      const near = around.flatMap((part) => [...part.querySelectorAll(FOCUSABLE)]).filter(visible);
      // A step that is still loading has no control yet. The footer's would skip that step.
      const inStep = near.filter((control) => !control.closest(".rs-footer"));
      const tab = root.querySelector(".lm-TabBar-tab.lm-mod-current");
      // A menu would take the next shortcut key for the first letter of one of its choices.
      const nearest = inStep[0]?.matches("select") ? undefined : inStep[0];
      const next = inStep.find((control) => control.closest(".rs-first")) ?? nearest ?? tab;
      ((byKeyboard && next) || root).focus({ preventScroll: !byKeyboard });
    }, 80);
  }

  // A key can come before that rescue, and a browser may not say that a hidden control lost the focus.
  function catchStrayKey(event) {
    const root = el.parentElement;
    if (event.target !== document.body || !lastFocused || visible(lastFocused)) return;
    if (!root || !visible(root)) return;
    root.querySelector(".lm-TabBar-tab.lm-mod-current")?.focus();
    pressShortcut(event, root);
  }

  // When the kernel opens another step, the focus must not stay behind on the last step's tab.
  function followTheStep() {
    const tab = document.activeElement;
    if (!tab.matches(".lm-TabBar-tab") || !el.parentElement?.contains(tab)) return;
    tab.parentElement.querySelector(".lm-mod-current")?.focus({ preventScroll: true });
  }

  const everywhere = { capture: true, signal: ending.signal };
  document.addEventListener("keydown", catchStrayKey, everywhere);
  document.addEventListener("focusin", () => (lastFocused = null), everywhere);
  listen("focusin", ({ target }) => (lastFocused = target));
  listen("keydown", (event, root) => {
    byKeyboard = true;
    const saving = (event.ctrlKey || event.metaKey) && event.key === "s";
    root.toggleAttribute("data-lm-suppress-shortcuts", !saving);
    // JupyterLab also swallows each Enter that it hears of, so that no line could be broken.
    root.onkeydown = saving ? null : (rising) => rising.stopPropagation();
    if (event.repeat && event.key === "Enter" && event.target.closest("button")) {
      event.preventDefault();
    }
    pressShortcut(event, root);
    look();
  });
  el.classList.add("rs-hidden");
  listen("mousedown", (_, root) => {
    byKeyboard = false;
    root.tabIndex = -1;
  });
  listen("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail > 1 && button && !button.closest(".rs-pager")) event.stopPropagation();
  });
  listen("focusout", rescueFocus);
  listen("pointermove", look);
  const cameBack = () => {
    looking = null;
    look();
  };
  window.addEventListener("focus", cameBack, { signal: ending.signal });

  // The pane's other parts are drawn before and after this one.
  const wireAll = () => el.parentElement && wire(model.widget_manager, el.parentElement);
  const arrivals = new MutationObserver(wireAll);
  const steps = new MutationObserver(followTheStep);
  const attaching = setInterval(() => {
    if (!el.parentElement) return;
    clearInterval(attaching);
    arrivals.observe(el.parentElement, { childList: true, subtree: true });
    steps.observe(el.parentElement, { attributeFilter: ["aria-selected"], subtree: true });
    wireAll();
  }, 20);
  return () => {
    clearInterval(attaching);
    arrivals.disconnect();
    steps.disconnect();
    ending.abort();
  };
}

// Patch in place, so that the focus, the scroll and what is being typed all stay.
function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, at) => {
    const there = old.childNodes[at];
    if (!there) old.append(node);
    else if (there.nodeName !== node.nodeName) there.replaceWith(node);
    else if (node.nodeType !== Node.ELEMENT_NODE) there.nodeValue = node.nodeValue;
    else patch(there, node);
  });
}

function patch(there, node) {
  const { value, checked } = node;
  if (there.matches("details")) node.open = there.open;
  for (const { name } of [...there.attributes]) {
    if (!node.hasAttribute(name)) there.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (there.getAttribute(name) !== value) there.setAttribute(name, value);
  }
  morph(there, node);
  if (there.matches("[type=checkbox]")) there.checked = checked;
  else if (there.matches("select, :is(input, textarea):not(:focus)")) there.value = value;
}

function Screen(model, el) {
  let awaited, submitted;

  function draw() {
    if (awaited && awaited !== model.get("seen")) return;
    const fresh = document.createElement("template");
    fresh.innerHTML = model.get("html");
    awaited = null;
    morph(el, fresh.content);
    // The kernel may have refused or tidied what was entered, even in the box that has the focus.
    const [box, text] = submitted ?? [];
    if (box?.matches("input:not([type]), textarea") && box.value === text) {
      box.value = box.defaultValue;
    }
    submitted = null;
  }

  function send(control, ...value) {
    awaited = newId();
    model.send({ id: awaited, act: control.dataset.act, value });
    setTimeout((id) => id === awaited && ((awaited = null), draw()), PATIENCE_MS, awaited);
  }

  const typed = (box) => (box.type === "checkbox" ? box.checked : box.value);
  el.onclick = ({ target }) => {
    const button = target.closest("button[data-act]");
    if (button) send(button);
  };
  el.oninput = ({ target }) => target.matches("[data-live]") && send(target, typed(target));
  el.onchange = ({ target }) => {
    if (!target.matches("[data-act]:not([data-live])")) return;
    submitted = [target, target.value];
    send(target, typed(target));
  };
  el.onsubmit = (event) => {
    event.preventDefault();
    send(event.target, event.target.querySelector("input").value);
    event.target.reset();
  };
  el.classList.add("rs-screen");
  model.on("change:html", draw);
  model.on("change:seen", draw);
  draw();
}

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
  const label = document.createElement("label");
  Object.assign(input, { id: newId(), type: "password", autocomplete: "new-password" });
  Object.assign(label, { htmlFor: input.id, className: "widget-label", textContent: "API key" });
  const hint = () => (input.placeholder = model.get("description"));
  input.oninput = () => model.send({ key: input.value });
  model.on("msg:custom", () => (input.value = ""));
  model.on("change:description", hint);
  hint();
  el.classList.add("widget-text");
  el.append(label, input);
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
    const message = { id, name: file.name, size: file.size, at: offset };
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

function wire(manager, root) {
  for (const el of root.querySelectorAll(".rs-scripted:not([data-wired])")) {
    el.dataset.wired = "";
    manager.get_model(el.className.match(/rs-model-(\w+)/)[1]).then((model) => {
      ({ Screen, Secret, Upload, Download })[model.get("kind")](model, el);
    });
  }
}

export default { render: ({ model, el }) => AssetLoader(model, el) };
