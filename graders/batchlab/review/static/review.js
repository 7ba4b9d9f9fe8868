// Keys for the review. Everything also works by mouse, without this script.
const main = document.querySelector("main");
const { points, reason } = document.forms[0]?.elements ?? {};
const signs = document.querySelectorAll(".sign");
let sign = 0;

const actions = {
  f: () => points && ((points.value = points.max), reason.focus()),
  r: () => reason?.focus(),
  m: () => signs[sign++ % signs.length]?.scrollIntoView({ block: "center" }),
};
for (const control of document.querySelectorAll("[data-key]")) {
  actions[control.dataset.key] = () => control.click();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key?.toLowerCase();
  if (key === "escape") {
    main.focus();
  } else if (event.target === points && key === "enter") {
    event.preventDefault();
    if (points.reportValidity()) reason.focus();
  } else if (event.target instanceof HTMLInputElement || event.repeat) {
    // A key that is held down must not settle marks that nobody has seen.
  } else if (points && /^\d$/.test(key)) {
    points.value = "";
    points.focus();
  } else if (Object.hasOwn(actions, key)) {
    event.preventDefault();
    actions[key]();
  }
});

document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "center" });
main.focus();
