// Keys for the review. Everything also works by mouse, without this script.
// No letter is a shortcut, so a reason that is typed at the wrong moment decides nothing.
const main = document.querySelector("main");
const { points, reason } = document.forms.decision?.elements ?? {};
const signs = document.querySelectorAll(".sign");
let sign = 0;

const actions = {
  "Shift+ArrowDown": () => signs[sign++ % signs.length]?.scrollIntoView({ block: "center" }),
};
for (const control of document.querySelectorAll("[data-key]")) {
  actions[control.dataset.key] = () => control.click();
}

function enter(field) {
  field?.focus();
  field?.select();
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.isComposing || !event.key) return;
  if (event.target.closest("#choice")) return;
  const control = event.ctrlKey || event.metaKey;
  const name = (control ? "Ctrl+" : "") + (event.shiftKey ? "Shift+" : "") + event.key;
  const typing = event.target === points || event.target === reason;
  if (event.repeat && (event.key === "Enter" || (!typing && Object.hasOwn(actions, name)))) {
    // A key that is held down must not settle marks that nobody has seen.
    event.preventDefault();
  } else if (name === "Escape") {
    main.focus();
  } else if (name === "Enter" && event.target === points) {
    event.preventDefault();
    if (points.reportValidity()) enter(reason);
  } else if (Object.hasOwn(actions, name) && (!typing || name === "Ctrl+Enter")) {
    event.preventDefault();
    actions[name]();
  } else if (!typing && !control && /^\S$/u.test(event.key)) {
    enter((/[-+\d.,]/.test(event.key) && points) || reason);
  }
});

// A page that the browser kept for its Back button would show the fields of before the decision.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "center" });
main.focus();
