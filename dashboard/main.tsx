import { render } from "preact";
import { App } from "./app.tsx";
import { applyTheme, chosenTheme } from "./views/theme.tsx";

applyTheme(chosenTheme());
render(<App />, document.body);
