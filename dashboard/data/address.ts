import { hashOf, type Params, type Route, routeOf } from "../model/route.ts";
import { useBrowserValue } from "./hooks.ts";

export function useRoute(): Route {
  useBrowserValue(window, "hashchange", () => ({}));
  return routeOf(location.hash);
}

/** Puts a choice in the address, so that a bookmark or a reload keeps it. It adds nothing to the browser's history. */
export function setParams(params: Params): void {
  const route = routeOf(location.hash);
  history.replaceState(null, "", hashOf({ ...route, params: { ...route.params, ...params } }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
