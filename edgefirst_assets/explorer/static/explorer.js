"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const settings = new URLSearchParams(location.search);

// Carry the frame view's settings over to the next frame. They are in the URL, so that it can be shared.
function carried(address) {
  const url = new URL(address, location);
  for (const key of ["threshold", "hide", "zoom"]) {
    if (settings.get(key)) url.searchParams.set(key, settings.get(key));
    else url.searchParams.delete(key);
  }
  return url;
}

function remember(key, value) {
  if (value) settings.set(key, value);
  else settings.delete(key);
  if (location.search !== `?${settings}`) history.replaceState(null, "", `?${settings}${location.hash}`);
}

// Go to another frame, and stay at the same height on the page.
function step(address) {
  sessionStorage.scroll = scrollY;
  location = carried(address);
}

// After Back, a browser shows what was last chosen. The page is that of the address, so the controls must be too.
addEventListener("pageshow", () => all("form").forEach((form) => form.reset()));

// A list's address names its run, so that a shared link can tell when that run has been replaced.
if (location.pathname === "/objects" && document.body.dataset.run) {
  const run = settings.get("run") ?? document.body.dataset.run;
  remember("run", run);
  one("#earlier").hidden = run === document.body.dataset.run;
  one("#earlier a").href = `/compare?${new URLSearchParams({ before: run })}`;
}

for (const field of all("form [name]")) {
  field.addEventListener("change", () => {
    const query = new URLSearchParams();
    for (const [key, value] of new FormData(field.form)) {
      const ofTask = ["keypoint", "track"];
      const isOutdated = { model: ["task", "change", ...ofTask], task: ofTask }[field.name]?.includes(key);
      if (value && !isOutdated) for (const each of value.split("\x1f")) query.append(key, each);
    }
    const address = `${field.form.action}?${query}`;
    if (one("#stage")) step(address);
    else location = address;
  });
}
// A changed field has loaded its page already.
for (const form of all("form")) form.addEventListener("submit", (event) => event.preventDefault());

async function follow() {
  const notice = one("#notice");
  const say = (text) => {
    notice.textContent = text.replaceAll("`", "");
    notice.hidden = !text;
  };
  try {
    if (!document.hidden) {
      const state = await (await fetch("/state")).json();
      const isNew = state.run !== document.body.dataset.run;
      if (isNew && document.body.dataset.follows) return location.reload();
      say(isNew && state.run ? "A run has finished since this page was made. Reload it to see the new results." : state.notice);
    }
  } catch {
    say("The explorer does not answer, so this page may be stale.");
  }
  setTimeout(follow, 3000);
}
setTimeout(follow, 1000);

function frameView(stage) {
  const panes = all("#stage svg");
  const [width, height] = [stage.dataset.width, stage.dataset.height].map(Number);
  const within = (value, low, high) => Math.min(Math.max(value, low), high);
  const [x, y, share] = (settings.get("zoom") ?? "").split(",").map(Number);
  const view = { x: x || 0, y: y || 0, share: within(share || 1, 1 / 64, 1) };
  let keeping;

  function draw() {
    view.x = within(view.x, 0, width * (1 - view.share));
    view.y = within(view.y, 0, height * (1 - view.share));
    for (const pane of panes) pane.setAttribute("viewBox", [view.x, view.y, width * view.share, height * view.share].join(" "));
    stage.style.setProperty("--scale", 1 / panes[0].getScreenCTM().a);
    stage.classList.toggle("zoomed", view.share < 1);
    // Browsers limit how often the address may change, so it follows once the view rests.
    const zoomed = view.share < 1 && [view.x, view.y, view.share].map((each) => Number(each.toFixed(4))).join();
    if (zoomed) settings.set("zoom", zoomed);
    else settings.delete("zoom");
    clearTimeout(keeping);
    keeping = setTimeout(() => remember("zoom", zoomed), 100);
  }

  function zoom(factor, about) {
    const chosen = view.share === 1 && one(".pointer");
    about ??= chosen
      ? { x: chosen.cx.baseVal.value, y: chosen.cy.baseVal.value }
      : { x: view.x + (width * view.share) / 2, y: view.y + (height * view.share) / 2 };
    const share = within(view.share * factor, 1 / 64, 1);
    view.x = about.x - ((about.x - view.x) * share) / view.share;
    view.y = about.y - ((about.y - view.y) * share) / view.share;
    view.share = share;
    draw();
  }

  for (const pane of panes) {
    const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(pane.getScreenCTM().inverse());
    let held = null;
    pane.addEventListener("wheel", (event) => {
      if (view.share < 1 || event.deltaY < 0) event.preventDefault();
      zoom(event.deltaY < 0 ? 0.8 : 1.25, pointOf(event));
    }, { passive: false });
    pane.addEventListener("pointerdown", (event) => {
      pane.setPointerCapture(event.pointerId);
      held = pointOf(event);
    });
    pane.addEventListener("lostpointercapture", () => (held = null));
    pane.addEventListener("pointermove", (event) => {
      if (!held) return;
      const now = pointOf(event);
      view.x += held.x - now.x;
      view.y += held.y - now.y;
      draw();
    });
  }
  for (const button of all("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));

  const slider = one("#threshold");
  const scored = all("[data-score]").map((shape) => [shape, shape.classList.contains("below")]);
  function showThreshold(chosen) {
    if (!slider) return;
    for (const [shape, isBelow] of scored) shape.classList.toggle("below", chosen ? Number(shape.dataset.score) < Number(chosen) : isBelow);
    slider.value = chosen || slider.defaultValue;
    one("#threshold-shown").textContent = chosen ? slider.value : "as shipped";
  }
  slider?.addEventListener("input", () => showThreshold(slider.value));
  slider?.addEventListener("change", () => remember("threshold", slider.value));
  one("#as-shipped")?.addEventListener("click", () => {
    showThreshold(null);
    remember("threshold", null);
  });
  addEventListener("pageshow", () => showThreshold(settings.get("threshold")));
  showThreshold(settings.get("threshold"));

  const toggles = all("[data-hides]");
  for (const toggle of toggles) {
    const apply = () => stage.classList.toggle(`without-${toggle.dataset.hides}`, !toggle.checked);
    toggle.checked = !(settings.get("hide") ?? "").split(",").includes(toggle.dataset.hides);
    apply();
    toggle.addEventListener("change", () => {
      apply();
      remember("hide", toggles.filter((each) => !each.checked).map((each) => each.dataset.hides).join(","));
    });
  }

  for (const link of all("#previous, #next")) {
    link.addEventListener("click", () => {
      sessionStorage.scroll = scrollY;
      link.href = carried(link.href);
    });
  }
  const keys = {
    ArrowLeft: () => one("#previous")?.click(),
    ArrowRight: () => one("#next")?.click(),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => zoom(Infinity),
  };
  addEventListener("keydown", (event) => {
    const isTaken = event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select, [type=text]");
    if (!isTaken && keys[event.key]) {
      event.preventDefault();
      keys[event.key]();
    }
  });
  addEventListener("resize", draw);
  draw();
  if (sessionStorage.scroll) scrollTo(0, Number(sessionStorage.scroll));
  delete sessionStorage.scroll;
}

if (one("#stage")) frameView(one("#stage"));
