// Navigation history. A state is an object of strings, such as { map: "documents", key: "7" }.
//
// The state is stored in the URL fragment, so that Back, reloading and links work. An iframe shares its history with
// the notebook that embeds it, and may have no URL, so there the router uses `backStack` instead.

const toFragment = (state) => `#${new URLSearchParams(state)}`;

class Router {
  isEmbedded = window !== top;
  backStack = [];
  state = {};
  editSession = null;

  constructor(render) {
    this.render = render;
    if (!this.isEmbedded) addEventListener("popstate", () => this.loadFromUrl());
  }

  loadFromUrl() {
    this.endEditSession();
    this.state = this.isEmbedded ? {} : Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    this.render(this.state);
  }

  // Consecutive calls with the same `editSession` share one history entry, so that Back does not undo each keystroke.
  navigate(parameters, { editSession = null, ...renderOptions } = {}) {
    const state = Object.fromEntries(Object.entries(parameters).filter(([, value]) => value));
    const fragment = toFragment(state);
    const replacesEntry = fragment === toFragment(this.state) || (editSession && editSession === this.editSession);
    if (this.isEmbedded && !replacesEntry) this.backStack.push(this.state);
    this.state = state;
    this.editSession = editSession;
    this.render(state, renderOptions);
    if (this.isEmbedded) return;
    try {
      if (replacesEntry) history.replaceState(null, "", fragment);
      else history.pushState(null, "", fragment);
    } catch {
      // Browsers rate-limit the History API. The page still works with an outdated URL.
    }
  }

  endEditSession() {
    this.editSession = null;
  }

  goBack() {
    this.endEditSession();
    this.state = this.backStack.pop();
    this.render(this.state);
  }
}
