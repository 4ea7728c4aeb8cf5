// The package has no types of its own. This is the one call that is used.
declare module "picomatch" {
  export default function picomatch(patterns: string[], options: { dot: boolean }): (path: string) => boolean;
}
