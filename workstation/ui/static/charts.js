// The charts page's Print button. The listener is delegated, since live updates replace the page's content.
addEventListener("click", (event) => event.target.closest("#print") && print());
