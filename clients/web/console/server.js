// What the page knows of the server and of the chosen profile.

import { Client } from "../avq.js";
import { $ } from "./page.js";

export const client = new Client({ token: sessionStorage.getItem("avq.token") ?? "" });

/** It fires "change" after each `refresh`. */
export const known = Object.assign(new EventTarget(), { model: {}, profile: undefined });

export const profileName = () => $("profile").value.normalize() || $("profile").defaultValue;

/** The name for calls that only read a profile. There is none until something is taught. */
export const storedProfile = () => known.profile?.name ?? "";

export async function refresh() {
  const { profiles = [] } = await client.call("ListProfiles");
  known.profile = profiles.find((profile) => profile.name === profileName());
  known.model = await client.call("GetModel", { profile: storedProfile() });
  known.dispatchEvent(new Event("change"));
}
