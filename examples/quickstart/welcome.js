console.log(`Try these in another terminal:

  cd ${JSON.stringify(process.cwd())}
  npx heartwood status
  npx heartwood signal app/web KILL        # web comes back, and worker restarts with it
  npx heartwood why app/worker
  npx heartwood signal app/worker STOP     # it goes silent, and is replaced in 5 seconds
  npx heartwood task submit hash sha256 --data '{"file": "tasks.js"}' --wait
`);
